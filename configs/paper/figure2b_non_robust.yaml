# @package _global_
# Dual Policy Iteration, Figure 2(b): AggreVaTeD-iLQG trained on one variant.
defaults:
  - override /env: helicopter_funnel
  - override /algo: aggrevated_ilqg
  - override /variants: non_robust
algo: {model: linear}
steps: 240000
eval: {every: 2400, episodes: 10}
