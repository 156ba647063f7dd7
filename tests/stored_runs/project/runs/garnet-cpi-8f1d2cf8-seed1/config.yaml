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
  name: cpi
  schema: dpi_cli.settings.garnet:CpiSettings
  inputs: {}
  episodes: 4
  features: binary
  step: 0.1
seed: 1
steps: 100000
iterations: 3
out: null
tensorboard: false
start: null
eval:
  every: 1
  episodes: 2
variants:
  train: 0
  test: 0
  spread: 1.5
