# @package _global_
steps: 40000
eval: {every: 10000, episodes: 5}
