"""What a session needs of a learner, deep or tabular."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from dqn.app import machine
from dqn.app.policy import Policy
from dqn.app.randomness import seed_globals
from dqn.app.user_code import UserCode
from dqn.settings import Config

if TYPE_CHECKING:
    from dqn.replay.buffer import ReplayBuffer

Row = tuple[int, float, float]  # an episode's last step, return and length


class Job(Protocol):
    machine: dict[str, Any]  # device, precision, threads and all else that can change the bits

    @property
    def replay(self) -> "ReplayBuffer | None": ...

    @property
    def steps(self) -> int: ...

    @property
    def updates(self) -> int: ...

    def advance(self, until: int) -> list[Row]:
        """Work for a moment, and stop at `until` at the latest, to within one vector step."""

    def metrics(self) -> dict[str, float]: ...

    def policy(self) -> Policy: ...

    def weights(self) -> dict[str, np.ndarray]: ...

    def state_dict(self) -> dict[str, Any]: ...

    def begin(self, state: dict[str, Any] | None) -> bool:
        """Start from step 0, or from what `state_dict` gave. False if an episode was lost."""


def make_job(config: Config, code: UserCode, cleanup: ExitStack) -> Job:
    """Imported only now: a tabular run never loads torch, and bad input is refused before it."""
    seed_globals(config.seed)
    if config.is_tabular:
        from dqn.app.tabular_job import TabularJob

        return TabularJob(config, code, cleanup)
    machine.tune_runtime()
    from dqn.app.deep_job import DeepJob

    return DeepJob(config, code, cleanup)
