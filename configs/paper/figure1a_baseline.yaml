# @package _global_
# Dual Policy Iteration, Figure 1(a): CPI.
defaults:
  - override /env: garnet
  - override /algo: cpi
algo: {features: binary, step: line_search}
iterations: 20
