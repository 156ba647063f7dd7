# @package _global_
# Dual Policy Iteration, Figure 1(d): AggreVaTeD-iLQG.
defaults:
  - override /env: helicopter_funnel
  - override /algo: aggrevated_ilqg
algo: {model: linear}
steps: 240000
eval: {every: 2400, episodes: 10}
