"""The vector interface: whole-game scores, and restoring episodes by replaying their actions."""

import time
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from dqn.envs.spaces import Interface
from dqn.layout import Layout

IDLE = -1  # in place of an action, where an environment's step is of no interest
LONGEST_HISTORY = 1_000_000  # actions kept per environment; bounds memory if an episode never ends


class Step(NamedTuple):
    """What one action in each environment led to. All are `[envs, ...]`."""

    observation: np.ndarray  # what to act on next: the new episode's first where one ended
    reward: np.ndarray  # raw
    terminal: np.ndarray  # nothing is bootstrapped from beyond this step
    ended: np.ndarray  # the episode is over, by termination or by a time limit
    final: np.ndarray  # the ended episode's last observation; other rows mean nothing
    infos: list[tuple[int, dict[str, float]]]  # the environments whose `info` held numbers

    def check_finite(self, when: str) -> None:
        """Stored, a NaN could lie unsampled until it had spoilt every checkpoint."""
        seen, has_ended = {"reward": self.reward}, np.count_nonzero(self.ended)
        for name in self.observation.dtype.names or [...]:
            if (part := self.observation[name]).dtype.kind == "f":
                label = "observation" if name is ... else f"observation ({name})"
                seen[label] = part
                if has_ended:
                    seen[f"last {label}"] = self.final[name][self.ended]
        for name, values in seen.items():
            if np.count_nonzero(np.isfinite(values)) < values.size:  # quicker than `all`
                raise FloatingPointError(f"The environment's {name} was not finite {when}.")


class Episode(NamedTuple):
    env: int
    score: float
    length: int


class VectorEnv(ABC):
    """Call `reset`, then `send` and `recv` in turn. Ended episodes restart by themselves."""

    layout: Layout
    interface: Interface
    reseed_after: int  # an episode that ends after this many actions is followed by a seeded reset

    def __init__(self, count: int, seed: np.random.SeedSequence) -> None:
        self.count = count
        self.seconds = 0.0  # spent waiting for steps
        self._rng = np.random.default_rng(seed)
        self._seeds = np.zeros(count, np.int64)
        self._histories: list[list[int]] = [[] for _ in range(count)]
        self._scores = np.zeros(count)
        self._totals = np.zeros(count)  # of the episodes that have ended since the seeded reset
        self._lengths = np.zeros(count, np.int64)

    @abstractmethod
    def _reset(self, envs: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Reset the environments with these indexes, and return their observations."""

    @abstractmethod
    def _send(self, actions: np.ndarray) -> None: ...

    @abstractmethod
    def _recv(self) -> Step: ...

    @abstractmethod
    def _replay(self, seeds: np.ndarray, histories: list[list[int]]) -> tuple[np.ndarray, ...]:
        """Play each history from its seed. Returns the observations, `_scores` and `_totals`."""

    @abstractmethod
    def close(self) -> None: ...

    def reset(self) -> np.ndarray:
        self.observation = self._restart(np.arange(self.count))
        return self.observation

    def preview(self) -> None:
        """Fill `observation` with an example, where `load_state_dict` is to follow."""
        self.reset()

    def send(self, actions: np.ndarray) -> None:
        self._send(actions)
        for history, action in zip(self._histories, actions.tolist(), strict=True):
            if len(history) < LONGEST_HISTORY:
                history.append(action)

    def recv(self) -> tuple[Step, list[Episode]]:
        start = time.perf_counter()
        step = self._recv()
        self.seconds += time.perf_counter() - start
        self._scores += step.reward
        self._lengths += 1
        finished = []
        for env in step.ended.nonzero()[0].tolist():
            finished.append(Episode(env, float(self._scores[env]), int(self._lengths[env])))
            self._totals[env] += self._scores[env]
            self._scores[env] = self._lengths[env] = 0
            if len(self._histories[env]) >= self.reseed_after:
                step.observation[env] = self._restart(np.array([env]))[0]
        self.observation = step.observation
        return step, finished

    def _restart(self, envs: np.ndarray) -> np.ndarray:
        self._seeds[envs] = self._rng.integers(2**31 - 1, size=len(envs))
        self._scores[envs] = self._totals[envs] = self._lengths[envs] = 0
        for env in envs:
            self._histories[env] = []
        return self._reset(envs, self._seeds[envs])

    def abandon(self, envs: np.ndarray) -> None:
        """Start new episodes in these environments, without counting the present ones."""
        self.observation = self.observation.copy()
        self.observation[envs] = self._restart(envs)

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "seeds": self._seeds.copy(),
            "histories": [np.array(history, np.int32) for history in self._histories],
            "scores": self._scores.copy(),
            "totals": self._totals.copy(),
            "lengths": self._lengths.copy(),
            "observation": self._plain(self.observation),
        }

    def _plain(self, observation: np.ndarray) -> np.ndarray | dict[str, np.ndarray]:
        """A file cannot hold an array with fields."""
        return (
            self.layout.named(observation.copy()) if observation.dtype.names else observation.copy()
        )

    def saved_observation(self, state: dict[str, Any]) -> np.ndarray:
        saved, observation = state["observation"], self.layout.zeros(self.count)
        for name, part in self.layout.named(observation).items():
            part[:] = saved[name] if isinstance(saved, dict) else saved
        return observation

    def load_state_dict(self, state: dict[str, Any]) -> np.ndarray:
        """Return a mask of the environments that could not be replayed, and so start afresh."""
        self._rng.bit_generator.state = state["rng"]
        self._seeds = state["seeds"].copy()
        self._scores, self._lengths = state["scores"].copy(), state["lengths"].copy()
        histories = [history.tolist() for history in state["histories"]]
        lost = np.array([len(history) >= LONGEST_HISTORY for history in histories])
        self._histories = [[] if cut else h for h, cut in zip(histories, lost, strict=True)]
        self.observation, scores, self._totals = self._replay(self._seeds, self._histories)
        lost |= (scores != self._scores) | (self._totals != state.get("totals", self._totals))
        lost |= (self.observation != self.saved_observation(state)).reshape(self.count, -1).any(1)
        if lost.any():
            self.abandon(lost.nonzero()[0])
        return lost
