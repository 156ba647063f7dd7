# @package _global_
# Dual Policy Iteration, Figure 1(b): AggreVaTeD-iLQG.
defaults:
  - override /env: cartpole
  - override /algo: aggrevated_ilqg
algo: {model: linear}
steps: 50000
eval: {every: 500, episodes: 10}
