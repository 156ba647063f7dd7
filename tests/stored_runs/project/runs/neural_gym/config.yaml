env:
  name: gym
  schema: dpi_cli.settings.gym:GymSettings
  inputs: {}
  cost: null
  id: Hopper-v5
  kwargs: {}
  wrappers: []
  horizon: 50
  control_period: null
  terminate: null
algo:
  name: aggrevated_neural
  schema: dpi_cli.settings.neural:NeuralSettings
  inputs: {}
  iteration_steps: 40
  lanes: 2
  warmup: 40
  updates: 3
  trajectories: 4
  lookahead: 3
  persistence: 0.3
  discount: null
  trace_decay: 0.85
  expert_kl: 0.0
  hidden:
  - 8
  learning_rate: 0.0025
  halving_steps: 20000.0
  entropy: 0.2
  final_entropy: -1.0
  anneal_episodes: 90
  anneal_steps: 50000
  model:
    hidden:
    - 8
    members: 1
    updates: 3
    batch_size: 16
    learning_rate: 0.007
    memory: 200
  critic:
    hidden:
    - 8
    learning_rate: 0.003
    slope_weight: 0.05
seed: 0
steps: 50000
iterations: 3
out: runs/neural_gym
tensorboard: false
start: null
eval:
  every: 5000
  episodes: 2
variants:
  train: 0
  test: 0
  spread: 1.5
