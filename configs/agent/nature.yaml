# Mnih et al. 2015. The paper's protocol is atari.protocol=classic, with eval.epsilon=0.05.
defaults: [dqn, _self_]
name: nature
optimizer: rmsprop
lr: {atari: 2.5e-4}
optimizer_eps: {atari: 9.765625e-6}  # 0.01 / 32²: the paper sums the batch's losses, we average
loss: {atari: huber, other: mse}
learning_starts: {atari: 50_000}
target_sync: {atari: 10_000}
epsilon:
  end: {atari: 0.1}
  steps: {atari: 1_000_000}
