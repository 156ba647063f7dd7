# @package _global_
# Dual Policy Iteration, Figure 1(f): TRPO-GAE.
defaults:
  - override /env: hopper
  - override /algo: trpo_gae
steps: 50000
eval: {every: 3333, episodes: 3}
