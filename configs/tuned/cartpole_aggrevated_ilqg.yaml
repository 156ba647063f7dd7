# @package _global_
steps: 24000
eval: {every: 600}
algo:
  model: linear
  hindsight: false
  episodes: 3
  discount: 0.99
  expert_kl: 1.0
  policy_kl: 0.3
  final_policy_kl: 0.01
  anneal_iterations: 60
  least_noise: 0.05
  natural_gradient: {damping: 0.3}
  fit_within:
    angle: [-0.6, 0.6]
