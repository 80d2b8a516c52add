"""Some copies of a Gymnasium environment, stepped in turn: here, or inside a worker."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import numpy as np

from dqn.envs import contract
from dqn.envs.info import numbers_in
from dqn.envs.observations import Encoder, Options
from dqn.envs.spaces import Interface
from dqn.envs.vector import IDLE, Step
from dqn.envs.wrappers import OwnRandomStreams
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
        """Make the environments, and check the first unless its interface is `known`."""
        recipe = self._recipe
        if known is None:
            first, known = contract.open_checked(
                recipe.make_env, recipe.options, recipe.masks, lambda _: alone
            )
            self.envs.append(first)
        else:
            first = self._add()
        if recipe.is_new_run:
            contract.refuse_running_statistics(first)
        interface = replace(known, observation=first.observation_space, action=first.action_space)
        while len(self.envs) < count:
            self._add()
        if len({id(env.unwrapped) for env in self.envs}) < count:
            raise BadInput("env must make a new environment each time that it is called.")
        if interface.uses_global_randomness:
            self.envs = [OwnRandomStreams(env) for env in self.envs]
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
        terminal, ended = np.zeros(count, bool), np.zeros(count, bool)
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
