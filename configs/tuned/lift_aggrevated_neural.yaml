# @package _global_
steps: 60000
eval: {every: 15000, episodes: 5}
