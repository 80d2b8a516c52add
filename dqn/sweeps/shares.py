"""Sharing a machine's cores and GPUs among the jobs that run on it at once."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from dqn.errors import BadInput
from dqn.settings import Config


class Share(NamedTuple):
    cores: int
    gpu: str | None = None  # as in CUDA_VISIBLE_DEVICES; None leaves them all visible


def share_out(
    configs: Sequence[Config], n_jobs: int, cores: int, gpus: Sequence[str]
) -> list[Share]:
    """One share for each job that runs at once. `n_jobs` is joblib's: −1 is all that fit."""
    if n_jobs == 0:
        raise BadInput("hydra.launcher.n_jobs=0: should be at least 1, or -1 for all that fit.")
    if n_jobs < 0:
        fit = min(cores // _most_threads(configs), len(gpus) or cores)
        n_jobs = max(fit + 1 + n_jobs, 1)
    count = min(n_jobs, len(configs))
    each = max(cores // count, 1)
    check_threads(configs, each)
    return [Share(each, gpus[slot % len(gpus)] if gpus else None) for slot in range(count)]


def _most_threads(configs: Sequence[Config]) -> int:
    return max(1 if config.threads == "auto" else config.threads for config in configs)


def check_threads(configs: Sequence[Config], cores: int) -> None:
    if (threads := _most_threads(configs)) > cores:
        raise BadInput(
            f"threads={threads} is more than the cores that each job gets ({cores}). "
            "Use threads=auto, or give each job more cores."
        )


def visible_gpus(configs: Sequence[Config]) -> list[str]:
    """None where the jobs use no GPU, or where one names its own."""
    devices = {config.device for config in configs if not config.is_tabular} - {"cpu"}
    if not devices or not devices <= {"auto", "cuda"}:
        return []
    import torch

    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else list(map(str, range(count)))
