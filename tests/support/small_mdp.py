"""A stochastic MDP with a short time limit, and its exact values, worked out here."""

from bisect import bisect

import gymnasium
import numpy as np
from scipy.special import logsumexp

GAMMA = 0.8
# [state, action, next state]; the last next state is terminal.
P = np.array(
    [
        [[0.6, 0.4, 0.0, 0.0], [0.1, 0.2, 0.7, 0.0]],
        [[0.0, 0.3, 0.6, 0.1], [0.8, 0.1, 0.0, 0.1]],
        [[0.5, 0.0, 0.5, 0.0], [0.0, 0.4, 0.3, 0.3]],
    ]
)
R = np.array([[0.5, 0.6], [0.9, 0.3], [1.0, 0.8]])
CUMULATIVE = P.cumsum(2).tolist()
OVERRIDES = (
    f"agent=dqn env=small_mdp:SmallMDP agent.gamma={GAMMA} steps=16000 num_envs=16 "
    "agent.train_every=16 agent.batch_size=256 agent.hidden=32 agent.target_sync=160 agent.lr=1e-2 "
    "agent.lr_decay.to=0.01 agent.lr_decay.steps=13000 agent.epsilon.end=1 "
    "agent.replay.beta_steps=5000"
)


class SmallMDP(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(3)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = int(self.np_random.integers(3)), 0
        return self.state, {}

    def step(self, action):
        reward = R[self.state, action] + 0.6 * self.np_random.random() - 0.3
        following = bisect(CUMULATIVE[self.state][action], self.np_random.random())
        self.state, self.time = following % 3, self.time + 1
        return self.state, reward, following == 3, self.time == 4, {}


def fixed_point(value, bonus=lambda q: 0):
    q = np.zeros((3, 2))
    for _ in range(500):
        q = R + bonus(q) + GAMMA * P[:, :, :3] @ value(q)
    return q


def optimal_q():
    return fixed_point(lambda q: q.max(1))


def uniform_q():
    return fixed_point(lambda q: q.mean(1))


def munchausen_q(alpha, tau, clip):
    def soft(q):
        return tau * logsumexp(q / tau, axis=1)

    return fixed_point(soft, lambda q: alpha * np.maximum(q - soft(q)[:, None], clip))
