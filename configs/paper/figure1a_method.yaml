# @package _global_
# Dual Policy Iteration, Figure 1(a): AggreVaTeD-VI.
defaults:
  - override /env: garnet
  - override /algo: aggrevated_vi
algo: {features: binary, step: line_search}
iterations: 20
