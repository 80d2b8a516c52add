"""Environments of any size that cost almost nothing themselves."""

import time

import gymnasium
import numpy as np


class Wander(gymnasium.Env):
    """One bright spot moves through a vector, or through a picture of noise."""

    def __init__(self, shape):
        picture = len(shape) > 1
        dtype, self.high = (np.uint8, 255) if picture else (np.float32, 1)
        self.observation_space = gymnasium.spaces.Box(0, self.high, tuple(shape), dtype)
        self.action_space = gymnasium.spaces.Discrete(4)
        self.ground = (np.random.default_rng(0).random(shape) * self.high).astype(dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.step(0)[0], {}

    def step(self, action):
        self.time += 1
        observation = self.ground.copy()
        observation.flat[self.np_random.integers(observation.size)] = self.high
        return observation, float(action == 0), False, self.time > 200, {}


class Masked(Wander):
    """Half of many actions are legal."""

    def __init__(self, actions):
        super().__init__([8])
        self.action_space = gymnasium.spaces.Discrete(actions)
        self.masks = np.arange(actions) % 2 == np.arange(2)[:, None]

    def action_masks(self):
        return self.masks[self.time % 2]


class Signs(Wander):
    """A picture and a vector."""

    def __init__(self, side):
        super().__init__([side, side, 3])
        spaces = {"picture": self.observation_space, "clock": gymnasium.spaces.Box(0, 300, (4,))}
        self.observation_space = gymnasium.spaces.Dict(spaces)

    def step(self, action):
        picture, *rest = super().step(action)
        return {"picture": picture, "clock": np.full(4, self.time, np.float32)}, *rest


def cql(update):
    return update.values.q.logsumexp(1) - update.values.at(update.batch.action).q


def capturable_cql(update):
    return cql(update)


capturable_cql.capturable = True


class Waiting(gymnasium.Wrapper):
    """CartPole behind a simulator that answers after 5 ms."""

    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action):
        time.sleep(0.005)
        return self.env.step(action)


class Computing(Waiting):
    """CartPole with about 2 ms of arithmetic in each step."""

    def step(self, action):
        sum(i * i for i in range(40_000))
        return self.env.step(action)
