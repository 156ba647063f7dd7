# @package _global_
steps: 400000
eval: {every: 8000}
algo:
  lanes: 10
  lane_steps: 100
  discount: 0.97
  policy_kl: 0.01
  noise: 0.8
  least_noise: 0.1
  orthogonal: false
  compensate: true
  natural_gradient: {damping: 0.1, fisher_samples: 500}
  fit_within:
    angle: [-0.6, 0.6]
