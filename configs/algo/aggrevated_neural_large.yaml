# aggrevated_neural with an ensemble, wider networks and more updates: more computing for each step.
defaults: [aggrevated_neural, _self_]
updates: 128
trajectories: 64
hidden: [128, 128]
model:
  members: 2
  hidden: [160, 160, 160]
  updates: 60
critic:
  hidden: [128, 128, 128]
