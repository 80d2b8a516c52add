# Every key is described in docs/configuration.md.
# A value written {atari: …, other: …} follows the kind of environment; `tabular` is for tabular agents.
defaults:
  - _self_
  - agent: auto

env: Pong
env_kwargs: {}
action_mask: auto
observation_keys: null
frame_stack: 1
image_channels: auto
max_image_side: 160
atari:
  protocol: auto
  frame_size: 84

steps: {atari: 10_000_000, other: 100_000, tabular: 2_000_000}
seed: 0
num_envs: {atari: 16, other: 16, tabular: 1}
env_workers: 0
env_worker_timeout: 300
device: auto
threads: auto
precision: auto
capture: true

name: null
run_dir: null

eval:
  every: {atari: 250_000, other: 20_000, tabular: 0}
  episodes: {atari: 10, other: 20, tabular: 100}
  epsilon: {atari: 0.001, other: 0.0}
  max_steps: {atari: 27_000, other: 10_000, tabular: 1_000}  # 27,000 steps are 108,000 frames
  stop_at: null
checkpoint:
  minutes: 10
  every: 0
log:
  every: {atari: 4_000, other: 2_000, tabular: 20_000}
  clip_frames: {atari: 200, other: 50, tabular: 30}

hydra:
  help:
    app_name: dqn train
    template: |
      Train an agent: dqn train [KEY=VALUE ...] [-m]

        dqn train env=Breakout agent=rainbow steps=1e7 seed=3 agent.lr=1e-4
        dqn train env=CartPole-v1
        dqn train agent=q_learning env=Taxi-v4
        dqn train -m name=ablation env=Pong,Qbert agent.n_step=1,3 seed=0,1,2
        dqn train mine.yaml seed=1
        dqn train runs/RUN/config.yaml seed=1

      == Presets ==
      $APP_CONFIG_GROUPS
      == Keys ==
      Where a key lists `atari`, `other` and `tabular`, the run takes the value for its kind.
      An override is one plain value: steps=1e6.

      $CONFIG
      --cfg job prints the configuration, and --hydra-help lists Hydra's other flags.
