# @package _global_
steps: 50000
eval: {every: 1000}
algo:
  model: linear
  hindsight: false
  episodes: 5
  discount: 1.0
  expert_kl: 3.0
  policy_kl: 1.0
  final_policy_kl: 0.05
  anneal_iterations: 60
  noise: 0.025
  least_noise: 0.005
