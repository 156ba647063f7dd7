# Hydra's primary config. Each entry outranks those above it, and the command line outranks them all.
# `dpi train ... --info defaults-tree` shows the files behind one command, and `--cfg job` the result.
defaults:
  - hydra/directories
  - hydra/ready: null           # the chosen launcher's settings for dpi
  - schemas: ${env}|${algo}     # generated: every setting's default
  - tuning: ${env}|${algo}      # generated: the built-in tuned/ENV_ALGO files of the pair, and of what it builds on
  - variants: nominal
  - algo: null
  - env: null
  - own_tuning: ${env}|${algo}  # generated: the same from the user's tuned/
  - override hydra/sweeper: grid
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none
