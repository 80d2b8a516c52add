"""Any finite environment as the tabular library takes one: numbered states and actions."""

from typing import Any

import gymnasium

from dqn.envs.observations import Encoder
from dqn.envs.spaces import Interface
from dqn.layout import MASK
from tabular.masks import MaskReader


class Numbered(gymnasium.Env):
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
