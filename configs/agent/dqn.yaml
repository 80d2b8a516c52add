# DQN with Adam and a squared error. The Atari values are Dopamine's (Castro et al. 2018).
# The other deep presets list only how they differ from this one.
name: dqn
gamma: 0.99
lr: {atari: 6.25e-5, other: 2e-3}
lr_decay:
  to: {atari: 1.0, other: 0.05}
  steps: 80_000
optimizer: adam
optimizer_eps: {atari: 1.5e-4, other: 1e-5}
weight_decay: 0.0
grad_clip: {atari: null, other: 10.0}
batch_size: {atari: 32, other: 128}
train_every: {atari: 4, other: 8}
learning_starts: {atari: 20_000, other: 1_000}
target_sync: {atari: 8_000, other: 250}
tau: null
exploration: epsilon_greedy
exploration_kwargs: {}
epsilon:
  start: 1.0
  end: {atari: 0.01, other: 0.05}
  steps: {atari: 250_000, other: 20_000}
wait_for_reward: false
replay:
  capacity: {atari: 1_000_000, other: 100_000}
  store: auto
  prioritized: false
  alpha: 0.5
  beta: 0.4
  beta_steps: {atari: 10_000_000, other: 100_000}
rollout_steps: 0
epochs: 1
lam: 0.0
augment: false
clip_rewards: {atari: true, other: false}
loss: mse
loss_kwargs: {}
auxiliary: null
auxiliary_kwargs: {}
target: bellman
target_kwargs: {}
monte_carlo_steps: 500
normalize_targets: {atari: false, other: true}
reward_unit: {atari: 1.0, other: auto}

network: auto
max_grid_side: 20
network_kwargs: {}
hidden: auto
layer_norm: false
standardize_inputs: {atari: false, other: running}
impala_width: 1
spectral_norm: false
warm_start: null
weight_averaging: 0.0

double: false
dueling: false
n_step: 1
cut_returns: false
noisy: false
noisy_sigma: 0.5
munchausen: false
munchausen_alpha: 0.9
munchausen_tau: 0.03
munchausen_clip: -1.0
head: scalar
atoms: 51
v_min: {atari: -10.0, other: auto}
v_max: {atari: 10.0, other: auto}
quantiles: {atari: 200, other: 16}
iqn_samples: {atari: 64, other: 8}
kappa: 1.0
