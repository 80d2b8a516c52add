# Dabney, Rowland et al. 2018.
defaults: [dqn, _self_]
name: qr
head: qr
lr: {atari: 5e-5}
optimizer_eps: {atari: 3.125e-4}
