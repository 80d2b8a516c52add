"""Small environments whose right answers are known. Name one as `env=toys:Scripted`."""

import os
import random
import signal
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Scripted(gymnasium.Env):
    """The observation is (name, episode, step). Step t pays `rewards[t]`, or t + 1."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, np.inf, (3,))

    def __init__(self, length=8, truncate=False, name=0, rewards=None):
        self.length, self.truncate, self.name, self.rewards = length, truncate, name, rewards
        self.episode = -1
        self.buffer = np.zeros(3, np.float32)

    def observe(self):
        self.buffer[:] = self.name, self.episode, self.time  # reused, as careless environments do
        return self.buffer

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.time = 0 if seed is not None else self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        reward = self.rewards[self.time] if self.rewards else self.time + 1
        self.time += 1
        over = self.time == self.length
        return self.observe(), reward, over and not self.truncate, over and self.truncate, {}


class Noise(gymnasium.Env):
    """Random observations from any space."""

    def __init__(self, observation_space, action_space=None):
        self.observation_space = observation_space
        self.action_space = action_space or spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        terminated, truncated = self.np_random.random(2) < 0.1
        return self.observation_space.sample(), float(action), terminated, truncated, {}


def pixels():
    return Noise(spaces.Box(0, 255, (12, 10, 3), np.uint8))


class OneState(gymnasium.Env):
    """Pays `reward` for ever, but for a time limit of 5."""

    action_space = observation_space = spaces.Discrete(1)

    def __init__(self, reward=1.0):
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, self.reward, False, self.time == 5, {}


class Faulty(gymnasium.Wrapper):
    """CartPole, with a fault at one step. Tests set `fault`, so that a resume can go without."""

    fault = None

    def __init__(self, at=300):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.left = at

    def reset(self, *, seed=None, options=None):
        self.left += seed == 0  # the step that checks the contract does not count
        return self.env.reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.left -= 1
        if self.left == 0 and self.fault is not None:
            if self.fault == "exception":
                raise RuntimeError("the robot fell over")
            if isinstance(self.fault, float):
                reward = self.fault
            else:
                for number in self.fault:
                    signal.raise_signal(number)
                    time.sleep(0.1 * (len(self.fault) - 1))
        return observation, reward, *rest


class Unrepeatable(Noise):
    def __init__(self):
        super().__init__(spaces.Box(0, 1, (2,)))

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int.from_bytes(os.urandom(4)))


class Careless(OneState):
    """Draws its last reward from the global generators."""

    def step(self, action):
        self.reward = (self.time == 4) * (random.random() + np.random.rand())  # noqa: NPY002
        return super().step(action)


def normalised():
    """Its observations replay, but its rewards depend on all its earlier episodes."""
    return gymnasium.wrappers.NormalizeReward(gymnasium.make("CartPole-v1"))
