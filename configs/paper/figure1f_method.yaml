# @package _global_
# Dual Policy Iteration, Figure 1(f): AggreVaTeD-iLQG.
defaults:
  - override /env: hopper
  - override /algo: aggrevated_ilqg
algo: {model: linear}
steps: 40000
eval: {every: 2666, episodes: 3}
