"""The CPU's counterpart of a CUDA graph: a function's kernels, replayed into the same buffers.

A small network spends most of its time in Python, in autograd and in making views, and a large one
leaves its other threads idle meanwhile. A replay has none of those.
"""

import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from dqn.speed.capture import NotWorthRecording, Recording
from dqn.speed.lanes import Call, SecondLane, predecessors, schedule
from dqn.speed.tape_passes import Kernel, share_memory, shorten, split

MOST_BYTES = 2**29  # of buffers while recording; a larger function is bound by arithmetic
# Other programs must not lengthen a kernel's time. Windows counts a thread's too coarsely.
_clock = time.perf_counter if sys.platform == "win32" else time.thread_time
aten = torch.ops.aten
_ARITHMETIC = {aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor}
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def record_tape(
    call: Callable[[], Tensor],
    most_bytes: float = MOST_BYTES,
    second_lane: SecondLane | None = None,
    delay: float = 0,
) -> Recording:
    """`delay` is how long the second lane's core has other work when a replay begins."""
    with _Tape(most_bytes) as tape:
        output = call()

    visible = {tensor.untyped_storage() for made in tape.made if (tensor := made()) is not None}
    temporaries = {memory for kernel in tape.kernels for memory in kernel.makes} - visible
    kernels, lanes = shorten(tape.kernels, temporaries), None
    if second_lane is not None:
        kernels, lanes = _in_two_lanes(split(kernels), delay)
    share_memory(kernels, temporaries, lanes or [0] * len(kernels))
    calls = _calls(kernels)
    if second_lane is not None and lanes and any(lanes):
        return Recording(second_lane.share(calls, predecessors(kernels), lanes), output)

    def replay() -> None:
        with torch._C._InferenceMode(True):
            for call in calls:
                call()

    return Recording(replay, output)


def _in_two_lanes(kernels: list[Kernel], delay: float) -> tuple[list[Kernel], list[int]]:
    """The kernels in the order in which they should start, and the lane of each."""
    calls = _calls(kernels)
    seconds = list(map(min, _timed(calls), _timed(calls)))
    slots = schedule(predecessors(kernels), seconds, delay)
    order = sorted(range(len(kernels)), key=lambda index: slots[index].start)
    return [kernels[index] for index in order], [slots[index].lane for index in order]


@torch.inference_mode()
def _timed(calls: list[Call]) -> list[float]:
    seconds = []
    for call in calls:
        start = _clock()
        call()
        seconds.append(_clock() - start)
    return seconds


@torch.inference_mode()
def _calls(kernels: list[Kernel]) -> list[Call]:
    calls = []
    for kernel in kernels:
        calls.append(_again(kernel))
        # `_again` tries each kernel, so those before it must have left its inputs.
        if not kernel.changed:
            calls[-1]()
    return calls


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


def _again(kernel: Kernel) -> Call:
    """A call that repeats the kernel, and leaves its results where they are now."""
    op, args, kwargs, results = kernel.op, kernel.args, kernel.kwargs, kernel.results
    if op in _ARITHMETIC and args[0].dtype == torch.float32 and isinstance(args[1], int | float):
        args = (args[0], torch.tensor(args[1], dtype=torch.float32), *args[2:])  # once, not always
    if op is aten._foreach_add_.Scalar and (vector := _joined(args[0])) is not None:
        return partial(vector.add_, args[1])
    if op._schema.is_mutable:
        return _quickest(op, args, kwargs)
    if op is aten._to_copy.default:
        return partial(results[0].copy_, args[0])
    if op is aten.new_zeros.default:
        return results[0].zero_
    if op is aten.rand.default:
        return results[0].uniform_
    if (variant := _out_variant(op)) and len(results) == 1:
        return _quickest(variant, args, kwargs | {variant._schema.arguments[-1].name: results[0]})
    call, takers = _quickest(op, args, kwargs), list(map(_taker, results))

    def call_and_take() -> None:
        fresh = call()
        for take, new in zip(takers, [fresh] if isinstance(fresh, Tensor) else fresh, strict=True):
            take(new)

    return call_and_take


def _joined(numbers: list[Tensor]) -> Tensor | None:
    """One vector of scalars that lie side by side, as Adam's counts do."""
    first = numbers[0]
    places = [(n.untyped_storage(), n.storage_offset() - i, n.ndim) for i, n in enumerate(numbers)]
    is_vector = {*places} == {(first.untyped_storage(), first.storage_offset(), 0)}
    return first.as_strided([len(numbers)], [1]) if is_vector else None


def _taker(old: Tensor | None) -> Callable[[Tensor], object]:
    """Gives `old` the values of a new tensor like it. From PyTorch 2.12, that needs no copy."""
    if old is None:
        return lambda new: None
    swap = getattr(old.untyped_storage(), "_swap_data_ptr_", None)
    return (lambda new: swap(new.untyped_storage())) if swap else old.copy_


def _quickest(op: OpOverload, args: Any, kwargs: Any) -> Callable[[], Any]:
    """`torch.NAME` and `Tensor.NAME` parse their arguments in half the time of `torch.ops`.

    Whether one of them takes these arguments is found by running it.
    """
    owners, name = (torch._C._VariableFunctions, torch._C.TensorBase), op.overloadpacket.__name__
    for binding in filter(None, (getattr(owner, name, None) for owner in owners)):
        with suppress(TypeError):
            (direct := partial(binding, *args, **kwargs))()
            return direct
    (boxed := partial(op._op, *args, **kwargs))()
    return boxed


@cache
def _out_variant(op: OpOverload) -> OpOverload | None:
    """The overload with the same arguments, and one more for the result."""
    for name in op.overloadpacket.overloads():
        variant = getattr(op.overloadpacket, name)
        *given, last = variant._schema.arguments or [None]
        writes_one = last is not None and last.is_out and str(last.type) == "Tensor"
        is_direct = torch.Tag.generated not in variant.tags  # a generated one copies its result
        if writes_one and is_direct and _signature(given) == _signature(op._schema.arguments):
            return variant
    return None


def _signature(arguments: list[torch.Argument]) -> list[str]:
    return [f"{argument.type} {argument.name}" for argument in arguments]
