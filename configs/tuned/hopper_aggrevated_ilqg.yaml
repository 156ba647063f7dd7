# @package _global_
# It hops after about 25,000 steps. The rest, in ever smaller policy steps, makes falls rare.
steps: 130000
eval: {every: 10000, episodes: 5}
algo:
  episodes: 8
  policy_kl: 0.05
  final_policy_kl: 0.002
  anneal_iterations: 130
  fit_within:
    height: [0.8, null]
    pitch: [-0.6, 0.6]
