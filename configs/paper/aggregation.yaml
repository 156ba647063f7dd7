# @package _global_
# Convergence of Value Aggregation, section 4: the last policy of plain AggreVaTe diverges.
defaults:
  - override /env: two_stage
  - override /algo: aggrevate
algo: {memory: 20000, mixing: 0, regularization: 0}
iterations: 64
