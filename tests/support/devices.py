"""What differs between a test's run on a GPU and on a CPU. mypy checks this file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pytest
import torch
from torch.overrides import TorchFunctionMode

from dqn.speed.capture import Recorder
from dqn.speed.cuda_graphs import record_cuda_graph
from dqn.speed.tape import record_tape

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def recorder(device: str) -> Recorder:
    """The stand-in for a graph replays fixed kernels on fixed memory, and allows no host read."""
    return record_cuda_graph if device == "cuda" else partial(record_tape, most_bytes=math.inf)


class _NoHostRead(TorchFunctionMode):
    READS = frozenset({"item", "__float__", "__int__", "__bool__", "allclose", "equal", "nonzero"})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        assert getattr(func, "__name__", "") not in self.READS, f"the host reads with {func}"
        return func(*args, **(kwargs or {}))


@contextmanager
def without_waiting(device: str) -> Iterator[None]:
    """Raises if the host waits for the GPU or, on a CPU, does what would make it wait."""
    if device == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        with _NoHostRead():
            yield
    finally:
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("default")


def has_room(device: str, count: int) -> bool:
    """Host memory that is never written costs nothing."""
    return device == "cpu" or torch.cuda.mem_get_info()[0] > count
