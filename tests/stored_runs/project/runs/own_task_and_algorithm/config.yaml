env:
  name: point_mass
  schema: point_mass:PointMassSettings
  inputs:
    point_mass.py: 403a98644a65
  cost:
    position:
      weight: 1.0
      target: null
    velocity:
      weight: 0.1
      target: null
    action:
      weight: 0.01
      target: null
  mass: 1.0
algo:
  name: reinforce
  schema: reinforce:ReinforceSettings
  inputs:
    reinforce.py: 0b06c6505eca
  episodes: 4
  step_size: 0.1
seed: 0
steps: 100000
iterations: 3
out: runs/own_task_and_algorithm
tensorboard: false
start: null
eval:
  every: 5000
  episodes: 2
variants:
  train: 0
  test: 0
  spread: 1.5
