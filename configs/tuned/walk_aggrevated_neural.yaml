# @package _global_
eval: {every: 25000, episodes: 4}
algo:
  discount: 0.975
  trace_decay: 0.85
