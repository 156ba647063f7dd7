# @package _global_
# Dual Policy Iteration, Figure 1(e): TRPO-GAE.
defaults:
  - override /env: swimmer
  - override /algo: trpo_gae
steps: 60000
eval: {every: 4000, episodes: 3}
