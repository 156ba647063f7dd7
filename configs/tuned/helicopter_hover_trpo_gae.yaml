# @package _global_
steps: 1000000
eval: {every: 20000}
algo:
  lanes: 40
  lane_steps: 100
  discount: 0.98
  policy_kl: 0.04
  noise: 0.03
  orthogonal: false
  compensate: true
  natural_gradient: {damping: 0.1, fisher_samples: 500}
