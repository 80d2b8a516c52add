"""PyTorch's process-wide settings that decide how a run rounds, for as long as the run lasts."""

from contextlib import ExitStack
from typing import Any

import torch


def _set(cleanup: ExitStack, owner: Any, name: str, value: Any) -> None:
    cleanup.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def set_threads(count: int, cleanup: ExitStack) -> None:
    cleanup.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(count)


def prepare_cuda(precision: str, cleanup: ExitStack) -> list[str]:
    """Make cuDNN repeat its results. Returns the kinds of operation that use TF32.

    `cudnn.flags` would overwrite the user's other settings, and raise on some of them.
    """
    backends: Any = torch.backends
    _set(cleanup, backends.cudnn, "deterministic", True)
    _set(cleanup, backends.cudnn, "benchmark", False)  # it would choose kernels by a timing
    kinds = {"convolutions": backends.cudnn.conv, "matrix products": backends.cuda.matmul}
    if precision == "float32":
        for kind in (*kinds.values(), backends.cudnn.rnn):
            if kind.fp32_precision == "tf32":
                _set(cleanup, kind, "fp32_precision", "ieee")
    return [name for name, kind in kinds.items() if kind.fp32_precision == "tf32"]


def prefer_deterministic_kernels(cleanup: ExitStack) -> None:
    """For users' code; ours needs no such help. A kernel that has no such form gives a warning."""
    from torch.utils import deterministic

    if (mode := torch.get_deterministic_debug_mode()) == 0:
        cleanup.callback(torch.set_deterministic_debug_mode, mode)
        torch.set_deterministic_debug_mode("warn")
        # Or each new tensor, the replay included, would be filled first.
        _set(cleanup, deterministic, "fill_uninitialized_memory", False)
