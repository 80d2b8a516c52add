"""A small MDP with illegal actions, and its exact values under a uniform legal policy's data.

All true values are negative, so an output that is never trained looks best.
"""

from bisect import bisect

import gymnasium
import numpy as np
import small_mdp
from scipy.special import logsumexp
from small_mdp import GAMMA

LIMIT = 4
LEGAL = np.array([[1, 1, 0], [0, 1, 0], [1, 1, 0]], bool)
P = np.concatenate([small_mdp.P, small_mdp.P[:, :1]], axis=1)
R = np.array([[-0.5, -1.2, 0], [0, -0.6, 0], [-1.4, -0.7, 0]])
UNIFORM = LEGAL / LEGAL.sum(1, keepdims=True)
CUMULATIVE = P.cumsum(2).tolist()
OVERRIDES = f"{small_mdp.OVERRIDES} env=masked_mdp:MaskedMDP"


class MaskedMDP(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = int(self.np_random.integers(3)), 0
        return self.state, {"action_mask": LEGAL[self.state]}

    def step(self, action):
        assert LEGAL[self.state, action], "an illegal action was sent"
        reward = R[self.state, action] + 0.2 * self.np_random.random() - 0.1
        following = bisect(CUMULATIVE[self.state][action], self.np_random.random())
        self.state, self.time, over = following % 3, self.time + 1, following == 3
        mask = LEGAL[self.state] & (not over)
        return self.state, reward, over, self.time == LIMIT, {"action_mask": mask}


def best(q):
    return np.where(LEGAL, q, -np.inf).max(1)


def usual(q):
    return (UNIFORM * q).sum(1)


def fixed_point(steps=1, value=best, bonus=lambda q: 0, at_limit=None):
    """Of a target that sums up to `steps` rewards, and then takes `value` or `at_limit` of Q."""
    moves = np.einsum("sa,sat->st", UNIFORM, P[:, :, :3])
    visits = np.array([np.ones(3) @ np.linalg.matrix_power(moves, t) for t in range(LIMIT)])
    share = visits / visits.sum(0)  # of each time among a state's visits

    def target(q, time, left):
        if time + 1 == LIMIT:
            following = (at_limit or value)(q)
        else:
            following = value(q) if left == 1 else usual(target(q, time + 1, left - 1))
        return R + GAMMA * P[:, :, :3] @ following

    q = np.zeros((3, 3))
    for _ in range(200):
        q = bonus(q) + sum(share[t][:, None] * target(q, t, steps) for t in range(LIMIT))
    return q


def munchausen(alpha, tau, clip):
    def soft(q):
        return tau * logsumexp(np.where(LEGAL, q / tau, -np.inf), axis=1)

    return fixed_point(1, soft, lambda q: alpha * np.clip(q - soft(q)[:, None], clip, 0))
