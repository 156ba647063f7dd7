env:
  name: two_stage
  schema: dpi_cli.settings.two_stage:TwoStageSettings
  inputs: {}
  theta: 10.0
  noise: 0.0
algo:
  name: aggrevate
  schema: dpi_cli.settings.imitation:AggrevateSettings
  inputs: {}
  expert: builtin
  normalizer: null
  episodes: 100
  growth: 0.0
  warm_start: false
  mixing: 0.0
  mixing_decay: 1.0
  regularization: auto
  regularizer: cost_to_go
  target_theta: 0.4
  hidden: []
  unseen:
  - state
  - stage
  initial_action: 1.0
  memory: 1000
  fit:
    updates: 1000
    batch_size: 128
    learning_rate: 0.003
  cost_to_go:
    source: auto
    branch_states: 6
    lookahead: null
    probe: 0.1
seed: 0
steps: 100000000
iterations: 3
out: runs/aggrevate_two_stage
tensorboard: false
start: null
eval:
  every: 1
  episodes: 2
variants:
  train: 0
  test: 0
  spread: 1.5
