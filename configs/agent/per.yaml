# Schaul et al. 2016, the proportional variant.
defaults: [double, _self_]
name: per
replay: {prioritized: true, alpha: 0.6}
