# @package _global_
defaults:
  - helicopter_hover_aggrevate
