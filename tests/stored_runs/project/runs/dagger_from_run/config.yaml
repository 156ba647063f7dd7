env:
  name: gym
  schema: dpi_cli.settings.gym:GymSettings
  inputs:
    cart.py: 71d4c5f2f8e4
  cost: null
  id: cart:StoredCart-v0
  kwargs: {}
  wrappers: []
  horizon: null
  control_period: null
  terminate: null
algo:
  name: dagger
  schema: dpi_cli.settings.imitation:DaggerSettings
  inputs:
    expert: 043f8c4157f3
  expert: /tmp/project/runs/trpo_own_gym/policy.safetensors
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
  memory: 200
  fit:
    updates: 20
    batch_size: 128
    learning_rate: 0.003
seed: 0
steps: 100000000
iterations: 3
out: runs/dagger_from_run
tensorboard: false
start: null
eval:
  every: 1
  episodes: 2
variants:
  train: 0
  test: 0
  spread: 1.5
