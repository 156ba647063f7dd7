# @package _global_
# Dual Policy Iteration, Figure 2(a): robust TRPO-GAE.
defaults:
  - override /env: cartpole
  - override /algo: trpo_gae
  - override /variants: robust
steps: 420000
eval: {every: 4200, episodes: 10}
