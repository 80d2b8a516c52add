"""What every deep agent does: act, store, follow its schedules, report and save itself."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn.agent.actor import Actor
from dqn.agent.diagnostics import UpdateStatistics, diagnose
from dqn.agent.learner import Learner
from dqn.agent.scaling import Scaling
from dqn.batch import Observation, each_tensor
from dqn.device import upload
from dqn.envs.vector import Step
from dqn.replay.buffer import ReplayBuffer
from dqn.settings import Agent

FIXED_STATES = 128
LARGE_REWARDS = " For large rewards, set agent.normalize_targets=true."
UPDATES_BETWEEN_DROPS = 128  # too few for a negligible moment to become denormal
AVERAGED_POINTS = 8  # at least so many sets of weights lie in the averaging window


def linear(start: float, end: float, length: int, elapsed: int) -> float:
    """`start` while `elapsed` is negative, `end` once it reaches `length`, and a line between."""
    if elapsed < 0:
        return start
    return end if elapsed >= length else start + (end - start) * elapsed / length


class DeepAgent(ABC):
    """A subclass says when to update, and on which of the stored transitions."""

    def __init__(
        self,
        settings: Agent,
        actor: Actor,
        learner: Learner,
        replay: ReplayBuffer,
        learning_starts: int,
    ) -> None:
        self.settings, self.actor, self.learner, self.replay = settings, actor, learner, replay
        self.device, self.learning_starts = learner.optimizer.lr.device, learning_starts
        self.steps = self.updates = self.syncs = 0
        is_image, decay = learner.online.layout.main.kind == "image", settings.lr_decay.steps
        self._lr_decay_steps = (450_000 if is_image else 90_000) if decay == "auto" else decay
        self.statistics = UpdateStatistics(self.device, learner.auxiliary is not None)
        self._fixed_states: Observation | None = None
        self._scaling = Scaling(settings, learner, replay)
        # The step from which ε and the learning rate fall; None while it waits for a reward.
        self._decay_starts = None if settings.wait_for_reward else learning_starts
        self._greedy: np.ndarray | None = None  # which of the latest actions were, if it matters

    @abstractmethod
    def updates_due(self) -> int:
        """How many updates the steps so far call for, in all."""

    @abstractmethod
    def update_until(self, due: int) -> None: ...

    @abstractmethod
    def try_update(self) -> None:
        """An update of the usual size, on the example that `replay.put_example` has stored."""

    @abstractmethod
    def _step_of(self, update: int) -> int:
        """Counted from the start of learning."""

    @property
    def _decay_elapsed(self) -> int:
        return -1 if self._decay_starts is None else self.steps - self._decay_starts

    @property
    def epsilon(self) -> float:
        schedule = self.settings.epsilon
        return linear(schedule.start, schedule.end, schedule.steps, self._decay_elapsed)

    def act(self, observation: np.ndarray) -> np.ndarray:
        choice = self.actor.choice(observation, self.steps, self.epsilon)
        actions = self.actor.rule(choice)
        if self.settings.cuts_returns:
            self._greedy = choice.is_greedy(actions)
        return actions

    def observe(self, observation: np.ndarray, actions: np.ndarray, step: Step) -> None:
        reward = step.reward.clip(-1, 1) if self.settings.clip_rewards else step.reward
        ending = step.terminal, step.ended, step.final
        self.replay.add(observation, actions, reward, *ending, self._greedy)
        self.steps += len(actions)
        self._scaling.observe(reward, step.terminal, is_learning=self.updates > 0)
        if self._decay_starts is None and reward.any():
            self._decay_starts = max(self.steps, self.learning_starts)

    def learn(self) -> None:
        """Make the updates that are due, if any."""
        settings, before, due = self.settings, self.updates, self.updates_due()
        if before >= due:
            return
        if before == 0:
            self._begin_learning()
        share_of_lr = linear(1, settings.lr_decay.to, self._lr_decay_steps, self._decay_elapsed)
        self.learner.optimizer.lr.fill_(settings.lr * share_of_lr)
        self.update_until(due)
        if before // UPDATES_BETWEEN_DROPS < due // UPDATES_BETWEEN_DROPS:
            self.learner.optimizer.drop_negligible_moments()
        if settings.weight_averaging:
            self._average_if_due(before)

    def _average_if_due(self, updates_before: int) -> None:
        """The window grows with the run. Neighbouring weights are alike, so most are skipped."""
        window = self.settings.weight_averaging * self.updates
        stride = 2 ** int(math.log2(max(1, window / AVERAGED_POINTS)))
        if strides := self.updates // stride - updates_before // stride:
            self.learner.move_average(min(1, strides * stride / window))

    def _to_device(self, data: np.ndarray | Tensor) -> Tensor:
        return upload(data, self.device)

    def _slots_at(self, fractions: Tensor) -> Tensor:
        """Of the transitions that can be learnt from: the oldest at 0, towards the newest at 1."""
        return self.replay.slots_at(fractions)

    def _begin_learning(self) -> None:
        spread = (torch.arange(FIXED_STATES, device=self.replay.device) + 0.5) / FIXED_STATES
        states = self.replay.gather(self._slots_at(spread.double())).observation
        self._fixed_states = each_tensor(lambda t: t.to(self.device, copy=True), states)
        self._scaling.begin(self._fixed_states)

    def check_finite(self) -> None:
        """This reads from the device, so it is called only before logging and saving."""
        finite = int(self.statistics.finite_updates)
        if finite < self.updates:
            step = self.learning_starts + self._step_of(finite)
            raise FloatingPointError(
                f"The loss was not finite at step {step:,}. Lower agent.lr."
                + ("" if self.settings.normalize_targets else LARGE_REWARDS)
            )

    def metrics(self) -> dict[str, float]:
        self.check_finite()
        metrics = self.statistics.take()
        if self.settings.exploration != "boltzmann":
            metrics["train/epsilon"] = self.epsilon
        if self._fixed_states is not None:
            metrics["train/lr"] = float(self.learner.optimizer.lr)
            metrics |= diagnose(self.learner.online, self._fixed_states)
        return metrics

    def tensors(self) -> dict[str, Tensor]:
        """All that an update changes, live, but for the state of users' parts."""
        parts = {"metrics": self.statistics.tensors(), "priorities": self.replay.tensors()}
        named = {f"{part}.{name}": t for part, group in parts.items() for name, t in group.items()}
        return self.learner.tensors() | named

    def state_dict(self) -> dict[str, Any]:
        """All but the replay's rows, which `replay.export` gives a few at a time."""
        self.check_finite()
        if not all(tensor.isfinite().all() for tensor in self.learner.online.parameters()):
            raise FloatingPointError(f"The weights were not finite at step {self.steps:,}.")
        fixed = self._fixed_states
        return self._scaling.state_dict() | {
            "decay_starts": self._decay_starts,
            "counts": [self.steps, self.updates, self.syncs],
            "tensors": {name: t.cpu().numpy().copy() for name, t in self.tensors().items()},
            "fixed_states": None
            if fixed is None
            else each_tensor(lambda t: t.cpu().numpy(), fixed),
            "rng": self.actor.rng.bit_generator.state,
            "replay": self.replay.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.updates, self.syncs = state["counts"]
        for name, tensor in self.tensors().items():
            tensor.copy_(torch.from_numpy(state["tensors"][name]))
        fixed = state["fixed_states"]
        self._fixed_states = None if fixed is None else each_tensor(self._to_device, fixed)
        self.actor.rng.bit_generator.state = state["rng"]
        self.replay.load_state_dict(state["replay"])
        self._decay_starts = state.get("decay_starts", self.learning_starts)
        self._scaling.load_state_dict(state)
