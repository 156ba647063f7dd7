# @package _global_
defaults:
  - two_stage_aggrevate
