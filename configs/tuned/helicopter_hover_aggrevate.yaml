# @package _global_
# Near hover the best controller is linear, and a linear policy is solved for exactly.
algo:
  hidden: []
