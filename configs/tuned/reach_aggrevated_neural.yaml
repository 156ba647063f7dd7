# @package _global_
steps: 20000
eval: {every: 5000, episodes: 5}
