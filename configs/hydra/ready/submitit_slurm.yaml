# @package hydra.launcher
name: dpi
cpus_per_task: 1
mem_gb: 4
array_parallelism: 32  # jobs that run at once
# Two minutes before its time is up a job saves a checkpoint and is requeued, this many times at most.
timeout_min: 120
signal_delay_s: 120
max_num_timeout: 20
