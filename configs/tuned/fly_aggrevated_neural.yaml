# @package _global_
steps: 12500
eval: {every: 4000, episodes: 5}
