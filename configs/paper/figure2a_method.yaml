# @package _global_
# Dual Policy Iteration, Figure 2(a): robust AggreVaTeD-iLQG.
defaults:
  - override /env: cartpole
  - override /algo: aggrevated_ilqg
  - override /variants: robust
algo: {model: linear}
steps: 140000
eval: {every: 1400, episodes: 10}
