defaults: [/tabular_settings@_here_, _self_]
algorithm: td_lambda
