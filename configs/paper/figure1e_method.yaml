# @package _global_
# Dual Policy Iteration, Figure 1(e): AggreVaTeD-iLQG.
defaults:
  - override /env: swimmer
  - override /algo: aggrevated_ilqg
algo: {model: linear}
steps: 45000
eval: {every: 3000, episodes: 3}
