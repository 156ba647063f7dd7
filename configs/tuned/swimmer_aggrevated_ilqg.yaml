# @package _global_
steps: 90000
eval: {every: 6000, episodes: 5}
algo:
  episodes: 3
  discount: 0.95
  expert_kl: 1.0
  policy_kl: 0.1
  final_policy_kl: 0.02
  # A joint that rests on its limit passes no gradient, so without this the swimmer makes one stroke and freezes.
  posture: {heading: 0.1, mid: 0.1, back: 0.1}
  network: {hidden: [64, 64]}
