# @package _global_
algo:
  fit_within:
    height: [0.8, null]
    pitch: [-0.6, 0.6]
