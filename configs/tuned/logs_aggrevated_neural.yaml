# @package _global_
steps: 12000
eval: {every: 4000, episodes: 5}
algo:
  iteration_steps: 400
  lanes: 4
  warmup: 800
  discount: 0.985
  good_starts: 0
  trace_decay: 0.85
  model_noise: 1.5
  final_model_noise: 1.5
  persistence: 0.6
  entropy: -0.2
  final_entropy: -1.3
  anneal_episodes: 60
  model: {hidden: [1], memory: 20000}
