# @package _global_
# The experiments of the two papers, one for each file in paper/, on five seeds.
hydra:
  sweep: {dir: runs/papers}
  sweeper:
    params:
      seed: range(0,5)
      +paper: glob(*)
