"""Stable-Baselines3's DQN with the settings that RL Zoo tuned for each task."""

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

KEYS = (
    "learning_rate",
    "batch_size",
    "buffer_size",
    "learning_starts",
    "gamma",
    "target_update_interval",
    "gradient_steps",
    "train_freq",
    "exploration_final_eps",
    "exploration_fraction",
)
# The steps, then KEYS. From hyperparams/dqn.yml of RL Baselines3 Zoo (Raffin 2020).
ZOO = {
    "CartPole-v1": (50_000, 2.3e-3, 64, 100_000, 1_000, 0.99, 10, 128, 256, 0.04, 0.16),
    "Acrobot-v1": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.1, 0.12),
    "MountainCar-v0": (120_000, 4e-3, 128, 10_000, 1_000, 0.98, 600, 8, 16, 0.07, 0.2),
    "LunarLander-v3": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.1, 0.12),
}


def train_and_score(env: str, seed: int, episodes: int) -> float:
    torch.set_num_threads(1)
    steps, *values = ZOO[env]
    settings = dict(zip(KEYS, values, strict=True))
    model = DQN(
        "MlpPolicy",
        env,
        policy_kwargs={"net_arch": [256, 256]},
        seed=seed,
        device="cpu",
        **settings,
    )
    model.learn(steps)
    return float(evaluate_policy(model, make_vec_env(env, seed=seed + 1), episodes)[0])
