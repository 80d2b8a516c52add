# @package _global_
# Data-efficient Rainbow (van Hasselt et al. 2019). The paper has no sticky actions.
defaults: [rainbow@agent, _self_]
steps: {atari: 100_000}
num_envs: {atari: 4}
agent:
  name: der
  network: {atari: efficient, other: auto}
  n_step: {atari: 20, other: 10}
  lr: {atari: 1e-4}
  train_every: {atari: 1}
  learning_starts: {atari: 1_600}
  target_sync: {atari: 2_000}
  replay: {capacity: 100_000, beta_steps: 100_000}
