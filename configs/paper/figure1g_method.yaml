# @package _global_
# Dual Policy Iteration, Figure 1(g): AggreVaTeD-iLQG.
defaults:
  - override /env: half_cheetah
  - override /algo: aggrevated_ilqg
algo: {model: linear}
steps: 48000
eval: {every: 3200, episodes: 3}
