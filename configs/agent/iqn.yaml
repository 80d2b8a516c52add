# Dabney, Ostrovski et al. 2018.
defaults: [dqn, _self_]
name: iqn
head: iqn
lr: {atari: 5e-5}
optimizer_eps: {atari: 3.125e-4}
batch_size: {other: 64}
