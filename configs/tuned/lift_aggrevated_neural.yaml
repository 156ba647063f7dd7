# @package _global_
steps: 150000
eval: {every: 15000, episodes: 5}
algo:
  novelty: 0.5
