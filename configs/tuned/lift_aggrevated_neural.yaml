# @package _global_
steps: 60000
eval: {every: 20000, episodes: 5}
