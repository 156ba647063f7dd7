# @package _global_
# Dual Policy Iteration, Figure 2(b): robust TRPO-GAE.
defaults:
  - override /env: helicopter_funnel
  - override /algo: trpo_gae
  - override /variants: robust
steps: 560000
eval: {every: 5600, episodes: 10}
