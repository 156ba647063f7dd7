# @package _global_
# Dual Policy Iteration, Figure 1(c): TRPO-GAE.
defaults:
  - override /env: helicopter_hover
  - override /algo: trpo_gae
steps: 400000
eval: {every: 4000, episodes: 10}
