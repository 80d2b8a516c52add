env: FrozenLake-v1
env_kwargs: {}
max_image_side: 160
atari:
  protocol: auto
  frame_size: 84
steps: 600
seed: 0
num_envs: 1
device: auto
threads: auto
precision: auto
capture: true
name: null
run_dir: null
eval:
  every: 200
  episodes: 2
  epsilon: 0.0
  max_steps: 1000
checkpoint:
  minutes: 10.0
  every: 0
log:
  every: 200
  clip_frames: 0
agent:
  algorithm: q_lambda
  gamma: 0.99
  lr: null
  lr_power: null
  initial_value: 1.0
  exploration: epsilon_greedy
  epsilon:
    start: 1.0
    end: 0.1
    steps: 100000
  temperature:
    start: 1.0
    end: 0.05
    steps: 100000
  exploring_starts: false
  policy: uniform
  n_step: 1
  visits: first
  lam: 0.5
  trace: replacing
  planning_steps: 10
  model_memory: 16
