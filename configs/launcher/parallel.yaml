# @package _global_
# Several jobs at once on this machine: one for each GPU or, without any, for each core.
defaults:
  - override /hydra/launcher: joblib
hydra:
  mode: MULTIRUN
