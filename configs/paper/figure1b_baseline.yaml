# @package _global_
# Dual Policy Iteration, Figure 1(b): TRPO-GAE.
defaults:
  - override /env: cartpole
  - override /algo: trpo_gae
steps: 200000
eval: {every: 2000, episodes: 10}
