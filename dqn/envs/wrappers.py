"""The wrappers that the framework puts around users' environments."""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium
import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from dqn.envs.info import InfoMeans, numbers_in
from dqn.envs.observations import Encoder
from dqn.envs.spaces import Interface
from dqn.layout import MASK
from tabular.masks import MaskReader


class OwnRandomStreams(gymnasium.Wrapper):
    """For an environment that draws from `random`, `np.random` or `action_space.sample`.

    Each copy gets streams of its own from its seed. It can then be replayed, and gives the same
    results in any process.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        with suppress(AttributeError):  # a class's space would be one generator for all copies
            self.unwrapped.action_space = copy.deepcopy(self.unwrapped.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._python, self._numpy = random.Random(seed).getstate(), np.random.MT19937(seed)
            getattr(self.unwrapped, "action_space", self.action_space).seed(seed + 1)
        with self._streams():
            return self.env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        with self._streams():
            return self.env.step(action)

    @contextmanager
    def _streams(self) -> Iterator[None]:
        python, numpy = random.getstate(), get_bit_generator()
        random.setstate(self._python)
        set_bit_generator(self._numpy)
        try:
            yield
        finally:
            self._python = random.getstate()
            random.setstate(python)
            set_bit_generator(numpy)


class Reporting(gymnasium.Wrapper):
    """Adds the numbers in each step's `info` to `means`."""

    def __init__(self, env: gymnasium.Env, means: InfoMeans) -> None:
        super().__init__(env)
        self._means = means

    def step(self, action: Any) -> Any:
        result = _, _, terminated, truncated, info = self.env.step(action)
        if info:
            self._means.add([(0, numbers_in(info))], [terminated or truncated])
        return result


class Numbered(gymnasium.Env):
    """Any finite environment as the tabular library takes one: numbered states and actions."""

    def __init__(self, env: gymnasium.Env, interface: Interface, encoder: Encoder) -> None:
        self._env, self._encoder, actions = env, encoder, encoder.actions
        self.observation_space = gymnasium.spaces.Discrete(encoder.layout.main.states)
        self.action_space = gymnasium.spaces.Discrete(actions.count)
        source = interface.mask
        self._read_mask = source and MaskReader(source, actions.count, actions.combine_masks)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        return self._observe(*self._env.reset(seed=seed), terminated=False)

    def step(self, action: int) -> tuple[int, Any, bool, bool, dict[str, Any]]:
        result = self._env.step(self._encoder.actions.decode(action))
        observation, reward, terminated, truncated, info = result
        state, info = self._observe(observation, info, terminated)
        return state, reward, terminated, truncated, info

    def _observe(self, observation: Any, info: Any, terminated: bool) -> tuple[int, dict[str, Any]]:
        if not self._read_mask:
            return self._encoder.encode(observation), {}
        mask = self._read_mask(self._env, observation, info, terminated)
        return self._encoder.encode(observation)[0], {MASK: mask}
