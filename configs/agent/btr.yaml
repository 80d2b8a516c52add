# @package _global_
# Beyond The Rainbow (Clark et al. 2024). It needs a GPU on Atari.
defaults: [dqn@agent, _self_]
num_envs: {atari: 64}
agent:
  name: btr
  network: {atari: impala, other: auto}
  impala_width: 2
  spectral_norm: true
  head: iqn
  iqn_samples: {atari: 8, other: 4}
  dueling: true
  noisy: true
  munchausen: true
  munchausen_tau: {atari: 0.03, other: 1.0}  # unclipped returns have larger gaps and more noise
  n_step: 3
  gamma: {atari: 0.997, other: 0.99}
  lr: {atari: 1e-4}
  optimizer_eps: {atari: 1.953125e-5}  # 0.005 / 256
  grad_clip: 10.0
  batch_size: {atari: 256, other: 64}
  train_every: {atari: 64}
  learning_starts: {atari: 200_000}
  target_sync: {atari: 32_000}  # 500 updates
  epsilon: {end: {other: 0.0}, steps: {atari: 2_000_000}}
  replay: {capacity: {atari: 1_048_576}, prioritized: true, alpha: {atari: 0.2, other: 0.5}}
