# @package _global_
# 21 tasks of the DeepMind Control Suite at 100,000 simulator steps, on five seeds.
defaults:
  - override /env: dmc
env: {action_repeat: 2}
steps: 50000
eval: {every: 5000, episodes: 10}
hydra:
  sweep: {dir: runs/control_suite}
  sweeper:
    params:
      seed: range(0,5)
      env.task: >-
        acrobot-swingup, cartpole-balance, cartpole-balance-sparse, cartpole-swingup, cartpole-swingup-sparse,
        cheetah-run, cup-catch, finger-spin, finger-turn-easy, finger-turn-hard, fish-swim, hopper-hop, hopper-stand,
        pendulum-swingup, quadruped-run, quadruped-walk, reacher-easy, reacher-hard, walker-run, walker-stand,
        walker-walk
