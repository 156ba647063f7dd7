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
  horizon: 20
  cart_mass: 1.0
  pole_mass: 0.1
  pole_length: 1.0
  action_weight: 0.01
algo:
  name: aggrevated_ilqg
  schema: dpi_cli.settings.ilqg:IlqgSettings
  inputs: {}
  model: linear
  episodes: 3
  discount: 1.0
  expert_kl: 0.3
  policy_kl: 0.3
  final_policy_kl: 0.01
  anneal_iterations: 80
  update: disadvantage
  hindsight: false
  noise: 0.4
  least_noise: 0.1
  hidden:
  - 8
  fit_within:
    angle:
    - -0.6
    - 0.6
  posture: {}
  natural_gradient:
    steps: 1
    cg_steps: 15
    damping: 0.3
    fisher_samples: 500
  linear:
    batches: 2
    prior_strength: 0.5
  network:
    hidden:
    - 128
    - 128
    - 128
    updates: 100
    batch_size: 128
    learning_rate: 0.002
    memory: 50000
seed: 0
steps: 50000
iterations: 3
out: runs/ilqg_linear_robust
tensorboard: false
start: null
eval:
  every: 1000
  episodes: 2
variants:
  train: 2
  test: 1
  spread: 1.5
