# @package _global_
# Gymnasium's five MuJoCo benchmarks at 100,000 steps, on five seeds.
steps: 100000
eval: {every: 10000, episodes: 10}
hydra:
  sweep: {dir: runs/gymnasium}
  sweeper:
    params:
      seed: range(0,5)
      env: HalfCheetah-v5,Hopper-v5,Walker2d-v5,Ant-v5,Humanoid-v5
