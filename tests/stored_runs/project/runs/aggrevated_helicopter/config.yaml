env:
  name: helicopter_hover
  schema: dpi_cli.settings.builtin_envs:HelicopterSettings
  inputs: {}
  cost: null
  manoeuvre: hover
  horizon: 10
  mass: 5.0
  gusts: 0.1
  velocity_weight: 1.0
  position_weight: 1.0
  rate_weight: 1.0
  attitude_weight: 1.0
  action_weight: 1000.0
algo:
  name: aggrevated
  schema: dpi_cli.settings.imitation:AggrevatedSettings
  inputs: {}
  expert: builtin
  normalizer: null
  episodes: 2
  growth: 0.0
  warm_start: true
  mixing: 0.0
  mixing_decay: 1.0
  regularization: auto
  regularizer: cost_to_go
  target_theta: 0.4
  hidden:
  - 8
  unseen: []
  initial_action: null
  memory: 100
  step_size: 0.5
  natural_gradient:
    steps: 3
    cg_steps: 15
    damping: 0.01
    fisher_samples: 500
  cost_to_go:
    source: auto
    branch_states: 6
    lookahead: null
    probe: 0.1
seed: 0
steps: 100000000
iterations: 3
out: runs/aggrevated_helicopter
tensorboard: false
start: null
eval:
  every: 1
  episodes: 2
variants:
  train: 0
  test: 0
  spread: 1.5
