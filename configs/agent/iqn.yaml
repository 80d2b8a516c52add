# Dabney, Ostrovski et al. 2018.
defaults: [qr, _self_]
name: iqn
head: iqn
batch_size: {other: 64}
