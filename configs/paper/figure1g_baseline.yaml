# @package _global_
# Dual Policy Iteration, Figure 1(g): TRPO-GAE.
defaults:
  - override /env: half_cheetah
  - override /algo: trpo_gae
steps: 80000
eval: {every: 5333, episodes: 3}
