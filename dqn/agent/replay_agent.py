"""An agent that learns from a replay: when it updates, and when it copies the target network."""

import math
from fractions import Fraction

import torch
from torch import Tensor

from dqn.agent.actor import Actor
from dqn.agent.base import DeepAgent, linear
from dqn.agent.learner import Learner, Result
from dqn.batch import Batch, each_tensor
from dqn.replay.buffer import ReplayBuffer
from dqn.settings import Agent

LARGEST_GROUP = 8  # of updates that draw their batches together
MOST_NUMBERS_IN_GROUP = 2**22  # in its observations; more would not stay in the cache


class ReplayAgent(DeepAgent):
    def __init__(
        self, settings: Agent, actor: Actor, learner: Learner, replay: ReplayBuffer
    ) -> None:
        envs, layout = replay.ring.envs, learner.online.layout
        # No transition is complete before its last reward and the observation after it are stored.
        learning_starts = max(settings.learning_starts, (settings.horizon + 1) * envs)
        super().__init__(settings, actor, learner, replay, learning_starts)
        assert settings.train_every is not None
        self._period = Fraction(settings.train_every).limit_denominator(10_000)
        fitting = MOST_NUMBERS_IN_GROUP // (settings.batch_size * layout.numbers)
        self.largest_group = max(1, min(math.ceil(envs / self._period), LARGEST_GROUP, fitting))
        self._beta = torch.zeros((), device=replay.device)

    def updates_due(self) -> int:
        """Update k belongs to step `learning_starts + k × train_every`, whatever `num_envs` is."""
        return self._updates_before(self.steps - self.learning_starts, inclusive=True)

    def update_until(self, due: int) -> None:
        replay, elapsed = self.settings.replay, self.steps - self.learning_starts
        self._beta.fill_(linear(replay.beta, 1, replay.beta_steps, elapsed))
        while self.updates < due:
            count = min(due - self.updates, self.largest_group, self._sync_if_due())
            self.sample_and_update(count)
            self.updates += count

    def try_update(self) -> None:
        self.sample_and_update(self.largest_group)

    def _updates_before(self, elapsed: int, inclusive: bool = False) -> int:
        steps, updates = self._period.as_integer_ratio()
        return (elapsed * updates - (not inclusive)) // steps + 1

    def _step_of(self, update: int) -> int:
        return update * self._period.numerator // self._period.denominator

    def _sync_if_due(self) -> int:
        """Copy the online network if its time has come. Returns the updates until the next copy."""
        period = self.settings.target_sync
        if not period or self.settings.tau is not None:
            return self.largest_group
        if (syncs := self._step_of(self.updates) // period) > self.syncs:
            self.learner.sync_target()
            self.syncs = syncs
        return self._updates_before((self.syncs + 1) * period) - self.updates

    def sample_and_update(self, count: int) -> Tensor:
        """Draw `count` batches, learn from each, and write the new priorities."""
        batches, slots = self.replay.sample(self.settings.batch_size, self._beta, count)
        errors = self.update_in_turn(each_tensor(self._to_device, batches), count)
        if self.replay.priorities is not None:
            self.replay.priorities.update(slots, errors.to(slots.device))
        return errors

    def update_in_turn(self, batches: Batch, count: int) -> Tensor:
        """Each transition's error: |target − Q| in reward units, or a distribution's loss."""
        results = [self.learner.update(batch) for batch in batches.chunk(count)]
        result = Result(*map(torch.cat, zip(*results, strict=True)))
        td_error = (result.target - result.q).abs()
        self.statistics.add(result, td_error, self.learner.optimizer.gradient_norm(), count)
        is_scalar = self.settings.head == "scalar"
        return td_error / self.learner.online.reward_unit if is_scalar else result.loss

    def metrics(self) -> dict[str, float]:
        has_beta = self.updates > 0 and self.replay.priorities is not None
        return super().metrics() | ({"train/beta": float(self._beta)} if has_beta else {})
