# @package _global_
eval: {every: 5000, episodes: 5}
algo:
  fit_within:
    height: [0.8, null]
    pitch: [-0.6, 0.6]
