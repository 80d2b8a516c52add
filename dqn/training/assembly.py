"""Choosing between deep and tabular training."""

from contextlib import ExitStack
from typing import Any

from dqn import machine
from dqn.config.user_code import UserCode
from dqn.machine import collector_paused
from dqn.randomness import seed_globals
from dqn.settings import Config
from dqn.training.base import Training


def make_training(
    config: Config, code: UserCode, cleanup: ExitStack, earlier: dict[str, Any] | None = None
) -> Training:
    """`earlier` holds the `Training.machine` of the checkpoint that is being resumed, if any."""
    seed_globals(config.seed)
    # Imported only now: a tabular run never loads torch, and bad input is refused before it.
    if config.is_tabular:
        from dqn.training.tabular import TabularTraining

        return TabularTraining(config, code, cleanup)
    machine.tune_runtime()
    with collector_paused():
        from dqn.training.deep import DeepTraining

    return DeepTraining(config, code, cleanup, earlier or {})
