# @package _global_
steps: 80000
eval: {every: 20000, episodes: 4}
algo:
  discount: 0.975
