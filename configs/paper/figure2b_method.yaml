# @package _global_
# Dual Policy Iteration, Figure 2(b): robust AggreVaTeD-iLQG.
defaults:
  - override /env: helicopter_funnel
  - override /algo: aggrevated_ilqg
  - override /variants: robust
algo: {model: linear}
steps: 420000
eval: {every: 4200, episodes: 10}
