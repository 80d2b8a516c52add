# Hessel et al. 2018.
defaults: [dueling, _self_]
name: rainbow
n_step: 3
batch_size: {other: 64}
head: c51
noisy: true
epsilon: {start: {atari: 0.0, other: 1.0}, end: 0.0}
replay: {prioritized: true}
