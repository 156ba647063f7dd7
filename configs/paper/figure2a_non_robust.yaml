# @package _global_
# Dual Policy Iteration, Figure 2(a): AggreVaTeD-iLQG trained on one variant.
defaults:
  - override /env: cartpole
  - override /algo: aggrevated_ilqg
  - override /variants: non_robust
algo: {model: linear}
steps: 70000
eval: {every: 700, episodes: 10}
