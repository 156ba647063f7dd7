# @package _global_
eval: {every: 5000, episodes: 5}
algo:
  discount: 0.95
  expert_kl: 1.0
  policy_kl: 0.1
  final_policy_kl: 0.03
