# @package _global_
# Dual Policy Iteration, Figure 1(d): TRPO-GAE.
defaults:
  - override /env: helicopter_funnel
  - override /algo: trpo_gae
steps: 800000
eval: {every: 8000, episodes: 10}
