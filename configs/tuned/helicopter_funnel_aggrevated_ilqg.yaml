# @package _global_
steps: 240000
eval: {every: 8000}
algo:
  model: linear
  hindsight: false
  episodes: 20
  discount: 0.99
  expert_kl: 1.5
  policy_kl: 0.5
  final_policy_kl: 0.1
  anneal_iterations: 120
  noise: 0.03
  least_noise: 0.005
  natural_gradient: {cg_steps: 30}
