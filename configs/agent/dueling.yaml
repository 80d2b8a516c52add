# Wang et al. 2016.
defaults: [double, _self_]
name: dueling
dueling: true
grad_clip: 10.0
