# How Hydra launches a sweep. The jobs' own settings come from train.yaml, and are all composed before the first starts.
defaults:
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

job: null

hydra:
  output_subdir: null
  sweep:
    # Hydra writes nothing here: each job knows its own directory.
    dir: .
    subdir: ""
