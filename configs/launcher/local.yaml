# @package _global_
# One job after another, as a sweep runs by default.
defaults:
  - override /hydra/launcher: basic
hydra:
  mode: MULTIRUN
