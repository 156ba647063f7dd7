env:
  name: garnet
  schema: dpi_cli.settings.garnet:GarnetSettings
  inputs: {}
  states: 20
  actions: 5
  branching: 2
  discount: 0.99
  horizon: 10
  instance: null
algo:
  name: aggrevated_vi
  schema: dpi_cli.settings.garnet:ValueIterationSettings
  inputs: {}
  episodes: 4
  features: binary
  step: 0.1
  expert_kl: 0.1
seed: 0
steps: 100000
iterations: 3
out: runs/vi_garnet
tensorboard: false
start: null
eval:
  every: 1
  episodes: 2
variants:
  train: 0
  test: 0
  spread: 1.5
