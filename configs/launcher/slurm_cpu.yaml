# @package _global_
# A Slurm job array without GPUs. A job that runs out of time saves, requeues and continues.
defaults:
  - override /hydra/launcher: submitit_slurm
device: cpu
hydra:
  mode: MULTIRUN
  launcher:
    name: dqn
    cpus_per_task: 4
    mem_gb: 16
    timeout_min: 720
    signal_delay_s: 120  # the time that a job has to save
    max_num_timeout: 100
