"""Some copies of a Gymnasium environment, stepped in turn: here, or inside a worker."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from dqn.envs import contract
from dqn.envs.info import numbers_in
from dqn.envs.observations import Encoder, Options
from dqn.envs.spaces import Interface
from dqn.envs.vector import IDLE, Step
from dqn.errors import BadInput
from dqn.randomness import global_state, seed_globals, set_global_state
from tabular.masks import MaskReader, MaskSetting


@dataclass(frozen=True)
class Recipe:
    """All that is needed to make and read an environment, in any process."""

    make_env: Callable[[], gymnasium.Env]
    options: Options = Options()  # noqa: RUF009 (it is frozen)
    masks: MaskSetting = "auto"
    is_new_run: bool = False


class Simulators:
    """Observations are single frames. Stacks are kept by the caller."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.envs: list[gymnasium.Env] = []

    def open(self, count: int, known: Interface | None, alone: bool = False) -> Interface:
        """Make the environments, and check the first unless its interface is `known`.

        If it is to be `alone` in training, find out whether evaluation can have one beside it.
        """
        recipe = self._recipe
        first = self._add()
        if recipe.is_new_run:
            contract.refuse_running_statistics(first)
        interface = known or contract.inspect(first, recipe.options, recipe.masks)
        if alone and known is None:
            shares = contract.can_open_another(recipe.make_env, first)
            interface = replace(interface, one_at_a_time=not shares)
        interface = replace(
            interface, observation=first.observation_space, action=first.action_space
        )
        while len(self.envs) < count:
            self._add()
        if len({id(env.unwrapped) for env in self.envs}) < count:
            raise BadInput("env must make a new environment each time that it is called.")
        if interface.uses_global_randomness:
            self.envs = [_OwnGlobalStreams(env) for env in self.envs]
        self._encoder = Encoder(interface, recipe.options)
        actions = self._encoder.actions
        self._decode = actions.decode
        self._read_mask = interface.mask and MaskReader(
            interface.mask, actions.count, actions.combine_masks
        )
        return interface

    def _add(self) -> gymnasium.Env:
        self.envs.append(self._recipe.make_env())
        return self.envs[-1]

    def _observe(self, env: gymnasium.Env, observation: Any, info: Any, over: bool = False) -> Any:
        if not self._read_mask:
            return self._encoder.encode(observation)
        return self._encoder.encode(observation, self._read_mask(env, observation, info, over))

    def reset(self, envs: list[int], seeds: list[int]) -> np.ndarray:
        frames = self._encoder.frame.zeros(len(envs))
        for row, (index, seed) in enumerate(zip(envs, seeds, strict=True)):
            frames[row] = self._observe(self.envs[index], *self.envs[index].reset(seed=seed))
        return frames

    def step(self, actions: list[int]) -> Step:
        count, frame = len(actions), self._encoder.frame
        terminal, ended = np.zeros((2, count), bool)
        step = Step(frame.zeros(count), np.zeros(count), terminal, ended, frame.zeros(count), [])
        frames, rewards = step.observation, step.reward
        for index, (env, action) in enumerate(zip(self.envs, actions, strict=True)):
            if action == IDLE:
                continue
            observation, reward, terminated, truncated, info = env.step(self._decode(action))
            rewards[index] = reward if type(reward) is float else np.asarray(reward).item()
            if info and (numbers := numbers_in(info)):
                step.infos.append((index, numbers))
            if terminated or truncated:
                ended[index], terminal[index] = True, bool(terminated)
                step.final[index] = self._observe(env, observation, info, bool(terminated))
                observation, info = env.reset()
            frames[index] = self._observe(env, observation, info)
        return step

    def globals(self, state: dict[str, Any] | int | None = None) -> dict[str, Any]:
        """A worker's global random streams, after restoring or seeding them if asked to."""
        if isinstance(state, int):
            seed_globals(state)
        elif state is not None:
            set_global_state(state)
        return global_state()

    def close(self) -> None:
        while self.envs:
            self.envs.pop().close()


class _OwnGlobalStreams(gymnasium.Wrapper):
    """For an environment that draws from `random` or `np.random`.

    Each copy gets streams of its own from its seed. It can then be replayed, and gives the same
    results in any process.
    """

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._python, self._numpy = random.Random(seed).getstate(), np.random.MT19937(seed)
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
