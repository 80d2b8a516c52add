env: MountainCar-v0
env_kwargs:
  max_episode_steps: 15
max_image_side: 160
atari:
  protocol: auto
  frame_size: 84
steps: 400
seed: 0
num_envs: 2
device: cpu
threads: auto
precision: auto
capture: true
name: null
run_dir: null
eval:
  every: 200
  episodes: 2
  epsilon: 0.0
  max_steps: 20
checkpoint:
  minutes: 10.0
  every: 0
log:
  every: 200
  clip_frames: 0
agent:
  name: double
  gamma: 0.99
  lr: 0.002
  lr_decay:
    to: 0.05
    steps: 80000
  optimizer: adam
  optimizer_eps: 1.0e-05
  grad_clip: 10.0
  batch_size: 8
  train_every: 8
  learning_starts: 40
  target_sync: 50
  epsilon:
    start: 1.0
    end: 0.05
    steps: 20000
  replay:
    capacity: 100
    store: auto
    prioritized: false
    alpha: 0.5
    beta: 0.4
    beta_steps: 100000
  clip_rewards: false
  loss: mse
  target: bellman
  monte_carlo_steps: 500
  normalize_targets: false
  network: auto
  hidden: 8
  layer_norm: false
  standardize_inputs: false
  impala_width: 1
  spectral_norm: false
  warm_start: null
  double: true
  dueling: false
  n_step: 3
  noisy: false
  noisy_sigma: 0.5
  munchausen: false
  munchausen_alpha: 0.9
  munchausen_tau: 0.03
  munchausen_clip: -1.0
  head: scalar
  atoms: 51
  v_min: auto
  v_max: auto
  quantiles: 16
  iqn_samples: 8
  kappa: 1.0
