# @package _global_
# The paper's policy class: one number x, which starts at 1 and is the action at both stages.
algo:
  hidden: []
  unseen: [state, stage]
  initial_action: 1.0
  warm_start: false
  # With 100 episodes, a mixing rate in whole percent is met exactly.
  episodes: 100
  memory: 1000000
