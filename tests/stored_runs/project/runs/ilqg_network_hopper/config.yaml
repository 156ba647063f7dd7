env:
  name: hopper
  schema: dpi_cli.settings.builtin_envs:LocomotionSettings
  inputs: {}
  cost:
    speed:
      weight: 1.0
      target: 1.5
    height:
      weight: 10.0
      target: 1.3
    pitch:
      weight: 10.0
      target: null
  body: Hopper-v5
  horizon: 20
  frame_skip: 16
  action_weight: 0.01
algo:
  name: aggrevated_ilqg
  schema: dpi_cli.settings.ilqg:IlqgSettings
  inputs: {}
  model: network
  episodes: 2
  discount: 0.97
  expert_kl: 0.3
  policy_kl: 0.05
  final_policy_kl: 0.002
  anneal_iterations: 130
  update: disadvantage
  hindsight: true
  noise: 0.4
  least_noise: 0.15
  hidden:
  - 8
  fit_within:
    height:
    - 0.8
    - null
    pitch:
    - -0.6
    - 0.6
  posture: {}
  natural_gradient:
    steps: 1
    cg_steps: 15
    damping: 0.01
    fisher_samples: 500
  linear:
    batches: 2
    prior_strength: 0.5
  network:
    hidden:
    - 8
    updates: 5
    batch_size: 128
    learning_rate: 0.002
    memory: 200
seed: 0
steps: 130000
iterations: 3
out: runs/ilqg_network_hopper
tensorboard: false
start: null
eval:
  every: 10000
  episodes: 2
variants:
  train: 0
  test: 0
  spread: 1.5
