# aggrevated_neural with an ensemble, wider networks and more updates: more computing for each step.
defaults: [aggrevated_neural, _self_]
updates: 125
trajectories: 128
hidden: [128, 128]
model:
  members: 4
  hidden: [192, 192, 192]
critic:
  hidden: [192, 192, 192]
