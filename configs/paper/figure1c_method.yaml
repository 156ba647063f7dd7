# @package _global_
# Dual Policy Iteration, Figure 1(c): AggreVaTeD-iLQG.
defaults:
  - override /env: helicopter_hover
  - override /algo: aggrevated_ilqg
algo: {model: linear}
steps: 50000
eval: {every: 500, episodes: 10}
