# @package hydra.launcher
timeout_min: 525600  # a year: this machine has no queue to be fair to
