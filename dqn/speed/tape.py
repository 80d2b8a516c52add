"""The CPU's counterpart of a CUDA graph: a function's kernels, replayed into the same buffers.

A small network spends most of its time in Python, in autograd and in making views, and a large one
leaves its other threads idle meanwhile. A replay has none of those.
"""

import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from dqn.speed.capture import NotWorthRecording, Recording
from dqn.speed.lanes import SecondLane, predecessors, schedule
from dqn.speed.tape_calls import Call, calls_for, replaying, run
from dqn.speed.tape_passes import Kernel, share_memory, shorten, split

MOST_BYTES = 2**29  # of buffers while recording; a larger function is bound by arithmetic
aten = torch.ops.aten
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def record_tape(
    call: Callable[[], Tensor],
    most_bytes: float = MOST_BYTES,
    second_lane: SecondLane | None = None,
    delay: float = 0,
) -> Recording:
    """`delay` is how long the second lane's core has other work when a replay begins.

    The kernels are run several times here, so the caller must restore what they change.
    """
    with _Tape(most_bytes) as tape:
        output = call()

    visible = {tensor.untyped_storage() for made in tape.made if (tensor := made()) is not None}
    temporaries = {memory for kernel in tape.kernels for memory in kernel.makes} - visible
    kernels, lanes = shorten(tape.kernels, temporaries), None
    if second_lane is not None:
        kernels, lanes = _in_two_lanes(split(kernels), delay)
    share_memory(kernels, temporaries, lanes or [0] * len(kernels))
    calls = calls_for(kernels)
    if second_lane is not None and lanes and any(lanes):
        return Recording(second_lane.share(calls, predecessors(kernels), lanes), output)
    return Recording(partial(run, calls), output)


def _in_two_lanes(kernels: list[Kernel], delay: float) -> tuple[list[Kernel], list[int]]:
    """The kernels in the order in which they should start, and the lane of each."""
    calls = calls_for(kernels)
    seconds = list(map(min, _timed(calls), _timed(calls)))
    slots = schedule(predecessors(kernels), seconds, delay)
    order = sorted(range(len(kernels)), key=lambda index: slots[index].start)
    return [kernels[index] for index in order], [slots[index].lane for index in order]


@replaying()
def _timed(calls: list[Call]) -> list[float]:
    # The thread's own time, which other programs cannot lengthen, unless that ticks too slowly.
    clock = time.thread_time if time.thread_time() != time.thread_time() else time.perf_counter
    seconds = []
    for call in calls:
        start = clock()
        call()
        seconds.append(clock() - start)
    return seconds


class _Tape(TorchDispatchMode):
    def __init__(self, most_bytes: float) -> None:
        super().__init__()
        self.kernels: list[Kernel] = []
        self.made: list[weakref.ref[Tensor]] = []  # any that is still alive may be read later
        self._bytes, self._most_bytes = 0, most_bytes

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first kernel imports the compiler, which takes a second

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _READS_VALUES.intersection(op.tags):
            raise RuntimeError(f"{op} depends on a tensor's values")
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        self.made += [weakref.ref(leaf) for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        # A view follows its base by itself.
        if not (op.is_view or op is aten._unsafe_view.default or torch.Tag.inplace_view in op.tags):
            # Aliases keep their shape, whatever happens later to the tensors that they show.
            frozen = tree_map_only(Tensor, Tensor.detach, (args, kwargs, tree_leaves(result)))
            self.kernels.append(Kernel(op, *frozen))
            if not op._schema.is_mutable:
                self._bytes += sum(tensor.nbytes for tensor in frozen[2] if tensor is not None)
            if self._bytes > self._most_bytes:
                raise NotWorthRecording
        return result
