"""Fitting the networks' scales to the data, so that an environment's units do not matter."""

from typing import Any

import numpy as np

from dqn.agent.learner import Learner
from dqn.agent.support import AutomaticSupport
from dqn.batch import Observation, each_tensor
from dqn.device import upload
from dqn.replay.buffer import ReplayBuffer
from dqn.settings import Agent

STEPS_BETWEEN_REFITS = 256  # of the inputs' running statistics
MOST_NUMBERS_IN_REFIT = 2**20
HEADROOM = 4  # over the largest return that the rewards allow, for bonuses and early noise
LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Scaling:
    """Looks after the inputs' statistics, the unit of reward and C51's support."""

    def __init__(self, settings: Agent, learner: Learner, replay: ReplayBuffer) -> None:
        self._settings, self._learner, self._replay = settings, learner, replay
        layout, ring = learner.online.layout, replay.ring
        steps = min(STEPS_BETWEEN_REFITS, MOST_NUMBERS_IN_REFIT // layout.numbers)
        self._refit_rows = max(1, min(steps // ring.envs, ring.rows))
        self._follows_inputs = (
            settings.standardize_inputs == "running" and layout.main.kind != "state"
        )
        # A warm start's weights come with their own unit.
        self._lacks_unit = settings.reward_unit == "auto" and not settings.warm_start
        self._bounds_returns = self._lacks_unit and settings.gamma < 1
        self._largest_reward = 0.0
        self._support = None
        if settings.head == "c51" and settings.v_min == "auto":
            self._support = AutomaticSupport(learner, settings.gamma, ring.envs)

    def begin(self, states: Observation) -> None:
        """Before the first update. `states` are a sample of the warm-up's."""
        if self._settings.warm_start:
            if self._support is not None:
                self._support.inherit()
            return
        network = self._learner.online
        if self._settings.standardize_inputs is True:
            network.inputs.fit(network.without_mask(states))
        self._learner.sync_all()
        if self._support is not None:
            self._support.fit(self._replay.rewards())
        self._fit_unit()

    def observe(self, reward: np.ndarray, terminal: np.ndarray, is_learning: bool) -> None:
        """After the replay has stored a step of every environment."""
        if self._follows_inputs:
            self._refit_inputs()
        if (largest := max(map(abs, reward.tolist()))) > self._largest_reward:
            self._set_largest_reward(largest)
        if largest > 0 and is_learning:
            self._fit_unit()
        if self._support is not None:
            self._support.observe(reward, terminal, adapt=is_learning)

    def _set_largest_reward(self, largest: float) -> None:
        self._largest_reward = largest
        if self._bounds_returns and largest > 0:
            bound = HEADROOM * largest / (1 - self._settings.gamma)
            self._learner.largest_return.fill_(min(bound, LARGEST_FLOAT))

    def _refit_inputs(self) -> None:
        written, network = self._replay.written, self._learner.online
        rows = 1 if written <= self._refit_rows else self._refit_rows
        if written % rows == 0:
            frames = self._replay.frames(range(written - rows, written))
            on_device = each_tensor(lambda part: upload(part, network.reward_unit.device), frames)
            network.inputs.observe(network.without_mask(on_device))

    def _fit_unit(self) -> None:
        """The unit is the root mean square of the rewards so far, once one of them is not 0."""
        if not self._lacks_unit:
            return
        unit = float(self._replay.rewards().double().square().mean().sqrt().float())
        if unit > 0:
            self._lacks_unit = False
            for network in self._learner.networks:
                network.set_reward_unit(unit)

    def state_dict(self) -> dict[str, Any]:
        support = self._support and self._support.state_dict()
        return {
            "support": support,
            "lacks_unit": self._lacks_unit,
            "largest_reward": self._largest_reward,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._lacks_unit = state.get("lacks_unit", False)
        self._set_largest_reward(state.get("largest_reward", 0.0))
        if self._support is not None:
            self._support.load_state_dict(state.get("support"))
