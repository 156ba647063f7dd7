# @package _global_
steps: 30000
algo:
  model: linear
