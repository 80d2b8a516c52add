"""An agent and its environments, deep or tabular, as a run or a user's own loop drives them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dqn.settings import Config
from dqn.training.policy import Policy

if TYPE_CHECKING:
    from dqn.replay.buffer import ReplayBuffer


class Episode(NamedTuple):
    step: int  # of the run, when the episode ended
    score: float
    length: float

    @property
    def count_of_episodes(self) -> int:
        return 1


class StepEvent(NamedTuple):
    step: int
    episodes: list[Episode]  # those that have just ended


class Training(ABC):
    config: Config
    machine: dict[str, Any]  # device, precision, threads and all else that can change the rounding
    replay: "ReplayBuffer | None" = None
    unrepeatable: str | None = None  # why the same seed may give another result

    def __iter__(self) -> Iterator[StepEvent]:
        """Train up to `config.steps`. After a `break`, another loop goes on from there."""
        while self.steps < self.config.steps:
            episodes = self.advance(self.config.steps)
            yield StepEvent(self.steps, episodes)

    @property
    @abstractmethod
    def steps(self) -> int: ...

    @property
    @abstractmethod
    def updates(self) -> int: ...

    @property
    @abstractmethod
    def policy(self) -> Policy: ...

    @abstractmethod
    def advance(self, until: int) -> list[Episode]:
        """Work for a moment, and stop at `until` at the latest, to within one vector step."""

    @abstractmethod
    def metrics(self) -> dict[str, float]:
        """The values of the training curves. Means are over the time since the last call."""

    @abstractmethod
    def weights(self) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def begin(self, state: dict[str, Any] | None) -> bool:
        """Start from step 0, or from what `state_dict` gave. False if an episode was lost."""

    def making_room(self) -> AbstractContextManager[None]:
        """A block in which another copy of the environment can be opened, as for an evaluation."""
        return nullcontext()

    def describe(self) -> str:
        """Whole sentences on what the run got of the machine."""
        return "Device: cpu, float64, 1 thread."
