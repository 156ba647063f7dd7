# @package hydra.launcher
n_jobs: -1  # a worker for each core that this process may use
batch_size: 1
