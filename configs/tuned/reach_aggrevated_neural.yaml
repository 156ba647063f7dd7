# @package _global_
steps: 10000
eval: {every: 5000, episodes: 5}
algo:
  trace_decay: 0.85
