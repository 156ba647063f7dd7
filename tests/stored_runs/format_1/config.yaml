env:
  name: cartpole
  schema: dpi_cli.settings.builtin_envs:CartpoleSettings
  inputs: {}
  cost:
    position:
      weight: 1.0
      target: null
    velocity:
      weight: 0.1
      target: null
    angle:
      weight: 10.0
      target: null
    angle_rate:
      weight: 0.1
      target: null
  horizon: 100
  cart_mass: 1.0
  pole_mass: 0.1
  pole_length: 1.0
  action_weight: 0.01
algo:
  name: trpo_gae
  schema: dpi_cli.settings.trpo:TrpoSettings
  inputs: {}
  lanes: 2
  lane_steps: 70
  discount: 0.97
  gae_lambda: 0.95
  policy_kl: 0.03
  critic_kl: 0.3
  noise: 0.8
  orthogonal: false
  compensate: true
  hidden:
  - 8
  natural_gradient:
    steps: 1
    cg_steps: 15
    damping: 0.1
    fisher_samples: 500
  critic:
    steps: 2
    cg_steps: 10
    damping: 0.1
    fisher_samples: 500
seed: 0
steps: 400000
iterations: 3
out: format_1
tensorboard: false
start: null
eval:
  every: 420
  episodes: 10
variants:
  train: 0
  test: 0
  spread: 1.5
