# @package _global_
# The default: `dqn` on Atari, and `fast` elsewhere. The `other` values are that recipe.
defaults: [dqn@agent, _self_]
num_envs: {other: 4}  # with more, long episodes begin too seldom
agent:
  name: {atari: dqn, other: fast}
  lr: {other: 1e-3}
  lr_decay: {to: {other: 0.1}, steps: {atari: 80_000, other: auto}}
  exploration: {atari: epsilon_greedy, other: ez_greedy}
  epsilon: {end: {other: 0.1}, steps: {other: 15_000}}
  wait_for_reward: {atari: false, other: true}
  layer_norm: {atari: false, other: true}
  n_step: {atari: 1, other: 3, monte_carlo: 1}
  cut_returns: {atari: false, other: true}
  weight_averaging: {atari: 0.0, other: 0.04}
