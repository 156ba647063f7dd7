# @package _global_
steps: 60000
eval: {every: 20000, episodes: 5}
algo:
  trace_decay: 0.85
