# Vieillard et al. 2020.
defaults: [dqn, _self_]
name: munchausen
munchausen: true
loss: {atari: huber, other: mse}
lr: {atari: 5e-5}
optimizer_eps: {atari: 3.125e-4}
