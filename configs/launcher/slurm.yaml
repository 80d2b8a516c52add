# @package _global_
# A Slurm job array with one GPU for each job.
defaults: [slurm_cpu, _self_]
device: cuda  # not auto, so that a job without a GPU fails instead of crawling on its cores
hydra:
  launcher:
    gres: gpu:1
    cpus_per_task: 8
