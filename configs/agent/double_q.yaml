defaults: [/tabular_settings@_here_, _self_]
algorithm: double_q
