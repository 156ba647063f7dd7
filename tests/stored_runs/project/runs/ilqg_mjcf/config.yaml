env:
  name: mjcf
  schema: dpi_cli.settings.mjcf:MjcfSettings
  inputs:
    arm.xml: 39668ca8572b
  cost:
    joint.shoulder.position:
      weight: 1.0
      target: 0.5
  path: /tmp/project/arm.xml
  keyframe: null
  control_period: null
  horizon: 20
  position_noise: 0.01
  velocity_noise: 0.01
  observe: []
  hide: []
algo:
  name: aggrevated_ilqg
  schema: dpi_cli.settings.ilqg:IlqgSettings
  inputs: {}
  model: linear
  episodes: 3
  discount: 0.97
  expert_kl: 0.3
  policy_kl: 0.03
  final_policy_kl: 0.01
  anneal_iterations: 120
  update: disadvantage
  hindsight: true
  noise: 0.4
  least_noise: 0.15
  hidden:
  - 8
  fit_within: {}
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
    - 128
    - 128
    - 128
    updates: 100
    batch_size: 128
    learning_rate: 0.002
    memory: 50000
seed: 0
steps: 60000
iterations: 3
out: runs/ilqg_mjcf
tensorboard: false
start: null
eval:
  every: 2000
  episodes: 2
variants:
  train: 0
  test: 0
  spread: 1.5
