# @package _global_
# DrQ(ε) (Kostrikov et al. 2020), with Dopamine's values. They are for `atari.protocol=classic`.
defaults: [dqn@agent, _self_]
steps: {atari: 100_000}
num_envs: {atari: 4}
agent:
  name: drq
  augment: true
  dueling: true
  loss: {atari: huber, other: mse}
  n_step: {atari: 10, other: 3}
  # The source copies the target network after every update. That is the same as having none,
  # and its double target is then the plain max.
  target_sync: {atari: 0}
  lr: {atari: 1e-4, other: 5e-4}
  train_every: {atari: 1}
  learning_starts: {atari: 1_600}
  epsilon: {steps: {atari: 5_000}}
  replay: {capacity: 100_000}
