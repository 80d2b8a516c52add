# Bellemare et al. 2017.
defaults: [dqn, _self_]
name: c51
head: c51
lr: {atari: 2.5e-4}
optimizer_eps: {atari: 3.125e-4}
