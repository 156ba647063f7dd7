# @package _global_
steps: 50000
eval: {every: 1000}
algo:
  model: linear
  hindsight: false
  episodes: 5
  discount: 1.0
  expert_kl: 0.3
  policy_kl: 0.3
  final_policy_kl: 0.01
  anneal_iterations: 80
  least_noise: 0.1
  natural_gradient: {damping: 0.3}
  fit_within:
    angle: [-0.6, 0.6]
