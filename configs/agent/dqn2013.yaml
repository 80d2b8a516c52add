# Mnih et al. 2013: a smaller network, and no target network.
defaults: [nature, _self_]
name: dqn2013
network: {atari: dqn2013, other: auto}
target_sync: 0
loss: mse
lr: {other: 2e-4}  # with no target network, a higher rate diverges
