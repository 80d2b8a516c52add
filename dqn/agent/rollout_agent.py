"""PQN (Gallici et al. 2024): learn the λ-returns of the latest rollout, and then forget it.

There is no target network. The rollout lies in a ring that has room for nothing older.
"""

import math

import numpy as np
import torch
from torch import Tensor

from dqn.agent.actor import Actor
from dqn.agent.base import DeepAgent
from dqn.agent.learner import Learner
from dqn.agent.targets import bellman, lambda_returns, sarsa
from dqn.agent.values import Values
from dqn.replay.buffer import ReplayBuffer
from dqn.settings import Agent


class RolloutAgent(DeepAgent):
    def __init__(
        self, settings: Agent, actor: Actor, learner: Learner, replay: ReplayBuffer
    ) -> None:
        self.size = settings.rollout_steps * replay.ring.envs  # transitions in a rollout
        self.batches = math.ceil(self.size / settings.batch_size)  # in an epoch
        self.batch_sizes = {self.size // self.batches, math.ceil(self.size / self.batches)}
        self._updates_per_rollout = settings.epochs * self.batches
        super().__init__(settings, actor, learner, replay, learning_starts=self.size)

    def updates_due(self) -> int:
        return self.steps // self.size * self._updates_per_rollout

    def _step_of(self, update: int) -> int:
        return update // self._updates_per_rollout * self.size

    def _slots_at(self, fractions: Tensor) -> Tensor:
        return self.replay.latest(self.settings.rollout_steps)[(fractions * self.size).long()]

    def act(self, observation: np.ndarray) -> np.ndarray:
        actions = super().act(observation)
        if self.updates < self.updates_due():  # this is the s′ of a whole rollout's last step
            self.replay.preview(observation, actions)
        return actions

    def update_until(self, due: int) -> None:
        slots = self.replay.latest(self.settings.rollout_steps)
        returns = self.returns(slots)
        for _ in range(self.settings.epochs):
            order = torch.randperm(self.size, device=self.device)
            shuffled = (column[order].tensor_split(self.batches) for column in (slots, returns))
            for batch in zip(*shuffled, strict=True):
                self.update(*batch)
        self.updates = due

    def try_update(self) -> None:
        slots = torch.zeros(self.size, dtype=torch.int64, device=self.device)
        first = slice(max(self.batch_sizes))
        self.update(slots[first], self.returns(slots)[first])

    def update(self, slots: Tensor, returns: Tensor) -> Tensor:
        """One gradient step of these transitions' Q(s, a) towards their returns."""
        result = self.learner.update(self.replay.gather(slots), Values(returns[:, None]))
        td_error = (result.target - result.q).abs()
        self.statistics.add(result, td_error, self.learner.optimizer.gradient_norm(), 1)
        return td_error

    @torch.no_grad()
    def returns(self, slots: Tensor) -> Tensor:
        """The λ-returns of a rollout, by the weights that collected it."""
        steps = [self._one_step(batch) for batch in slots.tensor_split(self.batches)]
        columns = *map(torch.cat, zip(*steps, strict=True)), self.replay.goes_on(slots)
        reward, discount, next_value, goes_on = (
            column.view(self.settings.rollout_steps, -1) for column in columns
        )
        return lambda_returns(reward, discount, next_value, goes_on, self.settings.lam).flatten()

    def _one_step(self, slots: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """r, γ and V(s′), as the target rule has them in r + γ V(s′). Usually V is max Q."""
        batch, network = self.replay.gather(slots), self.learner.online

        def target_with(discount: float) -> Tensor:
            changed = batch._replace(discount=torch.full_like(batch.discount, discount))
            return self.learner.target_rule(changed, network, network).q

        may_add_bonus = self.learner.target_rule not in (bellman, sarsa)
        reward = target_with(0) if may_add_bonus else batch.reward
        return reward, batch.discount, target_with(1) - reward
