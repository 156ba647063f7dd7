# @package _global_
steps: 200000
eval: {every: 10000, episodes: 5}
algo:
  lanes: 10
  lane_steps: 100
  discount: 0.97
  policy_kl: 0.04
  noise: 0.5
  orthogonal: false
  compensate: true
  natural_gradient: {damping: 0.1, fisher_samples: 500}
