"""Handing jobs to a Hydra launcher that runs them elsewhere, as submitit's does on Slurm."""

import copy
import signal
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.utils import JobStatus
from omegaconf import DictConfig, OmegaConf, open_dict

from dqn import machine
from dqn.config import hydra_adapter
from dqn.errors import BadInput, Interrupted, RunFailed
from dqn.runs.catalog import read_entry
from dqn.runs.run import Run
from dqn.sweeps.pool import refused, run_jobs
from dqn.sweeps.shares import Share
from dqn.sweeps.worker import mark

GRACE_SECONDS = 300
READS_PER_SECOND = 50  # of summaries, which a shared file system has to bear


@dataclass(frozen=True)
class Jobs:
    """The launcher's task. It is its config loader too, so that a queued job reads no preset."""

    directories: Sequence[Path]
    modules: Sequence[str]

    def load_sweep_config(self, master: DictConfig, overrides: list[str]) -> DictConfig:
        config = copy.deepcopy(master)
        with open_dict(config):
            config.index = int(overrides[0])
        return config

    def __call__(self, config: DictConfig) -> str | None:
        """The reason, if the job was refused and its run left as it was."""
        directory = self.directories[config.index]
        try:
            self._run(directory)
        except BadInput as refusal:
            return str(refusal).partition("\n")[2]
        except Exception as error:  # submitit's handler raises one when it will not requeue
            mark(Run(directory), "failed", str(error))
        return None

    def _run(self, directory: Path) -> None:
        try:
            run_jobs([directory], [Share(machine.usable_cores())], self.modules)
        except Interrupted as stop:
            # Pre-emption begins with SIGTERM. A job that left now would count as complete, so it
            # waits to be killed or told to requeue.
            if stop.signal_number == signal.SIGTERM:
                time.sleep(GRACE_SECONDS)


def submit(
    directories: Sequence[Path],
    root: Path,
    master: DictConfig,
    modules: Sequence[str],
    on_end: Callable[[Path], None],
) -> None:
    """Wait for the jobs. They go on if this process ends."""
    jobs: Any = Jobs([directory.resolve() for directory in directories], modules)
    config = copy.deepcopy(master)
    config.hydra.sweep.dir = str(root.resolve()).replace("${", r"\${")
    OmegaConf.resolve(config.hydra.launcher)
    config = OmegaConf.masked_copy(config, "hydra")

    over = threading.Event()
    watcher = threading.Thread(target=_watch, args=(directories, on_end, over))
    watcher.start()
    try:
        launcher = hydra_adapter.make_launcher(jobs, jobs, config)
        ended = launcher.launch([[str(index)] for index in range(len(directories))], 0)
    except Exception as error:
        cause = " ".join(str(error).split())[:600]
        raise RunFailed(f"The launcher stopped: {cause}") from error
    finally:
        over.set()
        watcher.join()
    results = [job.return_value for job in ended if job.status == JobStatus.COMPLETED]
    if reasons := [reason for reason in results if reason]:
        raise refused(reasons)


def _watch(
    directories: Sequence[Path], on_end: Callable[[Path], None], over: threading.Event
) -> None:
    left, last = list(directories), False
    while left and not last:
        last = over.wait(1 + len(left) / READS_PER_SECOND)
        for directory in [d for d in left if read_entry(d).status in ("finished", "failed")]:
            left.remove(directory)
            on_end(directory)
