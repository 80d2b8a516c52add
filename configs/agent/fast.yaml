# @package _global_
# Score per minute on a CPU. On Atari: small frames, a small network and a short horizon.
# The values for other environments are in auto.yaml.
defaults: [auto, _self_]
steps: {atari: 600_000}
atari: {frame_size: {atari: 60, other: 84}}
agent:
  name: fast
  network: {atari: dqn2013, other: auto}
  layer_norm: {atari: true}
  standardize_inputs: {atari: true}
  double: {atari: false, other: false}
  dueling: {atari: true, other: false}
  head: {atari: c51, other: scalar}
  v_min: {atari: -5.0}
  v_max: {atari: 5.0}
  optimizer: {atari: muon, other: adam}
  optimizer_eps: {atari: 3e-5}
  n_step: {atari: 6}
  gamma: {atari: 0.97, other: 0.99}
  lr: {atari: 6e-4}
  lr_decay: {to: {atari: 0.15}, steps: {atari: 300_000}}
  train_every: {atari: 8}
  learning_starts: {atari: 3_000}
  target_sync: {atari: 500}
  epsilon: {end: {atari: 0.001}, steps: {atari: 15_000}}
  replay: {capacity: {atari: 100_000}}
