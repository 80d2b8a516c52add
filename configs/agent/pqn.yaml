# @package _global_
# PQN (Gallici et al. 2024), with CleanRL's values on Atari.
defaults: [dqn@agent, _self_]
steps: {other: 500_000}
num_envs: {atari: 8, other: 4}
agent:
  name: pqn
  rollout_steps: 128
  batch_size: {atari: 256, other: 128}
  epochs: 4
  lam: 0.65
  layer_norm: all
  optimizer: radam
  optimizer_eps: 1e-8
  grad_clip: 10.0
  lr: 2.5e-4
  lr_decay: {to: 0.1, steps: {atari: 9_000_000, other: 450_000}}
  epsilon: {steps: {atari: 1_000_000, other: 250_000}}
  weight_averaging: {atari: 0.0, other: 0.04}
  # No replay and no target network.
  train_every: null
  learning_starts: 0
  target_sync: 0
  replay: {capacity: null}
