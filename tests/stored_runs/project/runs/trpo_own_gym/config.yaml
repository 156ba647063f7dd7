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
  name: trpo_gae
  schema: dpi_cli.settings.trpo:TrpoSettings
  inputs: {}
  lanes: 2
  lane_steps: 30
  discount: 0.99
  gae_lambda: 0.95
  policy_kl: 0.04
  critic_kl: 0.3
  noise: 1.0
  orthogonal: true
  compensate: false
  hidden:
  - 8
  natural_gradient:
    steps: 1
    cg_steps: 15
    damping: 0.2
    fisher_samples: 2000
  critic:
    steps: 2
    cg_steps: 10
    damping: 0.1
    fisher_samples: 500
seed: 0
steps: 1000000
iterations: 3
out: runs/trpo_own_gym
tensorboard: false
start: null
eval:
  every: 50000
  episodes: 2
variants:
  train: 0
  test: 0
  spread: 1.5
