"""From an MDP to a Gymnasium environment, and back."""

import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from tabular import grids
from tabular.mdp import MDP, Floats, Grid


class MDPEnv(gymnasium.Env[int, int]):
    """Samples an MDP. One with a grid can be rendered as `rgb_array`."""

    def __init__(self, mdp: MDP, render_mode: str | None = None) -> None:
        self.metadata = {"render_modes": ["rgb_array"] if mdp.grid else [], "render_fps": 4}
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(
                f"render_mode is {render_mode!r}, but only grids are drawn, and only as rgb_array."
            )
        self.mdp, self.render_mode = mdp, render_mode
        self.observation_space = gymnasium.spaces.Discrete(mdp.states)  # type: ignore[assignment]
        self.action_space = gymnasium.spaces.Discrete(mdp.actions)  # type: ignore[assignment]
        self._starts = mdp.start.cumsum()
        self._state = self._length = 0

    def _draw(self, cumulative: Floats) -> int:
        return int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], "right"))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._length = self._draw(self._starts), 0
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        mdp = self.mdp
        if not 0 <= action < mdp.actions:
            raise ValueError(f"The action {action} is outside 0 to {mdp.actions - 1}.")
        outcomes = mdp.outcomes(self._state, int(action))
        i = outcomes.start + self._draw(mdp.probability[outcomes].cumsum())
        reward = float(mdp.reward[i])
        if noise := mdp.noise[self._state]:
            reward += self.np_random.normal(scale=noise)
        self._state = int(mdp.next_state[i])
        self._length += 1
        return self._state, reward, bool(mdp.terminated[i]), self._length == mdp.time_limit, {}

    def render(self) -> Any:
        if self.render_mode is None or self.mdp.grid is None:
            return None
        return grids.render(self.mdp.grid, self._state)


def model_of(env: gymnasium.Env) -> MDP | None:
    """The environment's MDP, or None unless its table is known to be the whole truth.

    Types are matched exactly, because a subclass or an unknown wrapper can change what `step`
    does while the table stays as it was. So does Taxi's fickle passenger.
    """
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if type(env) is TimeLimit:
            limits.append(env._max_episode_steps)
        elif type(env) not in (OrderEnforcing, PassiveEnvChecker):
            return None
        env = env.env
    mdp = copy.copy(env.mdp) if type(env) is MDPEnv else _toy_text_model(env)
    if mdp is not None:
        mdp.time_limit = min(filter(None, [*limits, mdp.time_limit]), default=None)
    return mdp


def _toy_text_model(env: Any) -> MDP | None:
    grid: Grid | None
    if type(env) is FrozenLakeEnv:
        grid = Grid(tuple("".join(row) for row in np.array(env.desc, str)), grids.MOVES[::-1])
    elif type(env) is CliffWalkingEnv:
        grid = Grid(("." * 12,) * 3 + ("SCCCCCCCCCCG",), grids.MOVES)
    elif type(env) is TaxiEnv and not env.fickle_passenger:
        grid = None
    else:
        return None
    return MDP.from_table(env.P, start=env.initial_state_distrib, grid=grid)
