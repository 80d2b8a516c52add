"""The loop: act, store, learn. It knows no algorithm, and nothing of files or terminals."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn.agent.diagnostics import diagnose
from dqn.agent.exploration import epsilon_greedy, linear
from dqn.agent.learner import Learner
from dqn.batch import Batch
from dqn.device import random_state, set_random_state, upload
from dqn.envs.vector import Episode, Step, VectorEnv
from dqn.networks.heads import Categorical
from dqn.replay.buffer import ReplayBuffer
from dqn.replay.stores import RawStore
from dqn.settings import Agent
from dqn.speed.capture import Captured, Recorder

FIXED_STATES = 128
MOST_UPDATES_AT_ONCE = 8
MOST_NUMBERS_AT_ONCE = 2**22  # in their observations; more would not stay in the cache

Call = Callable[..., Tensor]


class Trainer:
    def __init__(
        self,
        envs: VectorEnv,
        learner: Learner,
        replay: ReplayBuffer,
        settings: Agent,
        seed: np.random.SeedSequence,
        record: Recorder | None = None,
    ) -> None:
        self.envs, self.learner, self.replay, self.settings = envs, learner, replay, settings
        self.device = learner.optimizer.lr.device
        self.steps = self.updates = self.syncs = 0
        # No transition is complete before its last reward and the observation after it are stored.
        self.learning_starts = max(settings.learning_starts, (settings.horizon + 1) * envs.count)
        self._rng = np.random.default_rng(seed)
        self._beta = torch.zeros((), device=replay.device)
        self._fixed_states: Tensor | None = None
        self._most_at_once = self._count_most_at_once()
        state = list(self.tensors().values())

        def captured(name: str, function: Call, state: list[Tensor]) -> Call:
            return Captured(name, function, state, self.device, record) if record else function

        self._greedy = captured("acting", learner.greedy_actions, [])
        # For each number of updates at once. Compressed frames are sampled outside the recording.
        self._learn: dict[int, Call] = {}
        self._update: dict[int, Call] = {}
        for count in range(1, self._most_at_once + 1):
            self._learn[count] = partial(self._learn_from, count)
            self._update[count] = partial(self.sample_and_update, count)
            calls = self._update if isinstance(replay.store, RawStore) else self._learn
            calls[count] = captured("the update", calls[count], state)

    def _count_most_at_once(self) -> int:
        """Updates that follow each other share one sample."""
        if self.settings.head == "iqn":  # its pass is large already
            return 1
        layout = self.envs.layout
        numbers = self.settings.batch_size * (layout.states or math.prod(layout.shape))
        return max(1, min(MOST_UPDATES_AT_ONCE, MOST_NUMBERS_AT_ONCE // numbers))

    @property
    def epsilon(self) -> float:
        schedule = self.settings.epsilon
        elapsed = self.steps - self.learning_starts
        return linear(schedule.start, schedule.end, schedule.steps, elapsed)

    def step(self) -> list[Episode]:
        """One step of every environment, and the updates due. Returns the episodes that ended."""
        envs = self.envs
        on_host = torch.from_numpy(envs.observation)
        observation = upload(on_host, self.device)
        actions = epsilon_greedy(
            lambda: self._greedy(observation).cpu().numpy(),
            envs.count,
            envs.layout.actions,
            self.epsilon,
            self._rng,
        )
        envs.send(actions)
        self._learn_what_is_due()  # while the emulators run
        step, finished = envs.recv()
        self._check_step(step)
        reward = step.reward.clip(-1, 1) if self.settings.clip_rewards else step.reward
        stored = observation if self.replay.device == self.device else on_host
        self.replay.add(stored, actions, reward, step.terminal, step.ended, step.final)
        self.steps += envs.count
        return finished

    def _check_step(self, step: Step) -> None:
        """Stored, a NaN could lie unsampled until it had spoilt every checkpoint."""
        seen = {"reward": step.reward}
        if step.observation.dtype.kind == "f":
            seen |= {"observation": step.observation, "last observation": step.final[step.ended]}
        for name, values in seen.items():
            if not np.isfinite(values).all():
                at = self.steps + self.envs.count
                raise FloatingPointError(f"The environment's {name} was not finite at step {at:,}.")

    def _learn_what_is_due(self) -> None:
        """Update k belongs to step `learning_starts + k × train_every`, whatever `num_envs` is."""
        settings = self.settings
        elapsed = self.steps - self.learning_starts
        if self.updates * settings.train_every > elapsed:
            return
        if self.updates == 0:
            self._begin_learning()
        decay, replay = settings.lr_decay, settings.replay
        self.learner.optimizer.lr.fill_(settings.lr * linear(1, decay.to, decay.steps, elapsed))
        self._beta.fill_(linear(replay.beta, 1, replay.beta_steps, elapsed))
        while (time := self.updates * settings.train_every) <= elapsed:
            if settings.target_sync and time // settings.target_sync > self.syncs:
                self.learner.sync_target()
                self.syncs = time // settings.target_sync
            last = elapsed
            if settings.target_sync:
                last = min(last, (self.syncs + 1) * settings.target_sync - 1)
            count = min((last - time) // settings.train_every + 1, self._most_at_once)
            self._update[count]()
            self.updates += count

    def _begin_learning(self) -> None:
        spread = (torch.arange(FIXED_STATES, device=self.replay.device) + 0.5) / FIXED_STATES
        states = self.replay.gather(self.replay.slots_at(spread.double())).observation
        self._fixed_states = states.to(self.device, copy=True)
        network, settings = self.learner.online, self.settings
        if settings.warm_start:  # its weights go with its own input scale and support
            return
        if settings.standardize_inputs:
            network.inputs.fit(self._fixed_states)
            self.learner.sync_target()
        if isinstance(network.head, Categorical) and settings.v_min == "auto":
            network.head.cover(self.replay.rewards(), settings.gamma)
            self.learner.sync_target()

    def sample_and_update(self, count: int = 1) -> Tensor:
        batch, slots = self.replay.sample(self.settings.batch_size, self._beta, count)
        tensors = batch if slots.device == self.device else [upload(t, self.device) for t in batch]
        errors = self._learn[count](*tensors)
        if self.replay.priorities is not None:
            self.replay.priorities.update(slots, errors.to(slots.device))
        return errors

    def _learn_from(self, count: int, *batch: Tensor) -> Tensor:
        return self.learner.update(Batch(*batch), count)

    def check_finite(self) -> None:
        """This reads from the device, so it is called only before logging and saving."""
        finite = int(self.learner.finite_updates)
        if finite < self.updates:
            step = self.learning_starts + finite * self.settings.train_every
            raise FloatingPointError(
                f"The loss was not finite at step {step:,}. Lower agent.lr, or for large rewards "
                "set agent.normalize_targets=true."
            )

    def metrics(self) -> dict[str, float]:
        self.check_finite()
        metrics = {"train/epsilon": self.epsilon} | self.learner.metrics()
        if self._fixed_states is not None:
            metrics["train/lr"] = float(self.learner.optimizer.lr)
            metrics |= diagnose(self.learner.online, self._fixed_states)
            if self.replay.priorities is not None:
                metrics["train/beta"] = float(self._beta)
        return metrics

    def tensors(self) -> dict[str, Tensor]:
        """All that an update changes, live."""
        priorities = {f"priorities.{name}": t for name, t in self.replay.tensors().items()}
        return self.learner.tensors() | priorities

    def state_dict(self) -> dict[str, Any]:
        """All but the replay's rows, which `replay.export` gives a few at a time."""
        self.check_finite()
        if not all(tensor.isfinite().all() for tensor in self.learner.online.parameters()):
            raise FloatingPointError(f"The weights were not finite at step {self.steps:,}.")
        fixed = self._fixed_states
        return {
            "counts": [self.steps, self.updates, self.syncs],
            "tensors": {name: t.cpu().numpy().copy() for name, t in self.tensors().items()},
            "fixed_states": None if fixed is None else fixed.cpu().numpy(),
            "rng": self._rng.bit_generator.state,
            "torch_rng": {
                device.type: random_state(device).numpy()
                for device in (self.device, torch.device("cpu"))
            },
            "replay": self.replay.state_dict(),
            "envs": self.envs.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """False if an environment could not be replayed, and starts a new episode."""
        self.steps, self.updates, self.syncs = state["counts"]
        for name, tensor in self.tensors().items():
            tensor.copy_(torch.from_numpy(state["tensors"][name]))
        fixed = state["fixed_states"]
        self._fixed_states = None if fixed is None else upload(fixed, self.device)
        self._rng.bit_generator.state = state["rng"]
        self.replay.load_state_dict(state["replay"])
        lost = self.envs.load_state_dict(state["envs"])
        if lost.any() and self.steps:  # their episodes end as at a time limit
            self.replay.end_episodes(lost, np.zeros_like(lost), state["envs"]["observation"])
        for device in (self.device, torch.device("cpu")):
            if device.type in state["torch_rng"]:
                set_random_state(torch.from_numpy(state["torch_rng"][device.type]), device)
        return not lost.any()
