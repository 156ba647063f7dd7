# @package hydra
output_subdir: null
run:
  dir: ""     # as out=. Empty: under runs/, named from the settings
sweep:
  dir: runs   # as out= under -m
  subdir: ""  # Empty: named by the settings that differ between the jobs
