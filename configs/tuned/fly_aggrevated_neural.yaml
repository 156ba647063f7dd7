# @package _global_
steps: 12500
eval: {every: 4000, episodes: 5}
algo:
  trace_decay: 0.85
