# @package _global_
steps: 120000
eval: {every: 8000, episodes: 5}
algo:
  episodes: 8
  discount: 0.95
  expert_kl: 1.0
  policy_kl: 0.1
  final_policy_kl: 0.004
  anneal_iterations: 150
