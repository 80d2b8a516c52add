"""Shortening a tape, as a compiler would. No pass changes a bit of the result.

A *temporary* is memory that a kernel made, and that nothing outside the tape can see.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch import UntypedStorage as Memory
from torch.utils._pytree import tree_leaves, tree_map_only

LARGE_PARAMETER = 2**17  # numbers; it gets a step of Adam to itself
aten = torch.ops.aten
_READ_ONLY_A_SHAPE = {aten.ones_like.default, aten.full_like.default, aten.new_zeros.default}


class Kernel:
    """One recorded call."""

    def __init__(self, op: Any, args: Any, kwargs: Any, results: list[Any]) -> None:
        self.op, self.args, self.kwargs, self.results = op, args, kwargs, results
        given = dict(zip((a.name for a in op._schema.arguments), args, strict=False)) | kwargs
        self.inputs = _tensors((args, kwargs))
        self.changed = _tensors([given.get(a.name) for a in op._schema.arguments if a.is_write])
        self.tensors = self.inputs + _tensors(results)
        # BatchNorm's kernels change their running statistics without declaring it.
        self.is_pure = torch.Tag.nondeterministic_seeded not in op.tags and "batch" not in str(op)

    @property
    def reads(self) -> list[Memory]:
        inputs = [] if self.op in _READ_ONLY_A_SHAPE else self.inputs
        return [tensor.untyped_storage() for tensor in inputs]

    @property
    def changes(self) -> list[Memory]:
        return [tensor.untyped_storage() for tensor in self.changed] if self.is_pure else self.reads

    @property
    def makes(self) -> list[Memory]:
        results = (tensor.untyped_storage() for tensor in _tensors(self.results))
        return [memory for memory in results if memory not in self.reads]

    def move(self, places: dict[Memory, Memory]) -> None:
        """Let its tensors lie in other memory."""
        for tensor in self.tensors:
            if (place := places.get(tensor.untyped_storage())) is not None:
                tensor.set_(place, tensor.storage_offset(), tensor.shape, tensor.stride())


def _tensors(nest: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, Tensor)]


def shorten(kernels: list[Kernel], temporaries: set[Memory]) -> list[Kernel]:
    kernels = list(_without_repeats(kernels, temporaries))
    return list(_needed(kernels, temporaries))[::-1]


def _without_repeats(kernels: list[Kernel], temporaries: set[Memory]) -> Iterator[Kernel]:
    """Leave out what an earlier kernel has computed already, and what is the same every time."""
    unchanging = temporaries - {memory for kernel in kernels for memory in kernel.changes}
    versions: Counter[Memory] = Counter()
    earlier: dict[str, list[Memory]] = {}
    places: dict[Memory, Memory] = {}
    constants: set[Memory] = set()

    def content(tensor: Tensor) -> object:
        memory = tensor.untyped_storage()
        view = tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride()
        return id(memory), versions[memory], view

    for kernel in kernels:
        kernel.move(places)
        made = kernel.makes
        if kernel.is_pure and not kernel.changes and unchanging.issuperset(made):
            if constants.issuperset(kernel.reads):
                constants.update(made)  # they keep their recorded values
                continue
            call = repr((kernel.op, tree_map_only(Tensor, content, (kernel.args, kernel.kwargs))))
            if earlier.setdefault(call, made) is not made:
                places.update(zip(made, earlier[call], strict=True))
                continue
        versions.update(kernel.changes)
        yield kernel


def _needed(kernels: list[Kernel], temporaries: set[Memory]) -> Iterator[Kernel]:
    """Last first: those that write something that is used, or that draw random numbers."""
    unused = set(temporaries)
    for kernel in reversed(kernels):
        writes = kernel.makes + kernel.changes
        if not (kernel.is_pure and writes and unused.issuperset(writes)):
            unused.difference_update(kernel.reads)
            yield kernel


def split(kernels: list[Kernel]) -> list[Kernel]:
    """A kernel that does several independent things becomes one for each."""
    return [part for kernel in kernels for part in _parts(kernel)]


def _parts(kernel: Kernel) -> Iterator[Kernel]:
    op, args, kwargs = kernel.op, kernel.args, kernel.kwargs
    if op is aten.convolution_backward.default and all(args[-1][:2]):
        for wanted in ([True, False, False], [False, *args[-1][1:]]):  # input; weights and bias
            results = [
                r if is_wanted else None
                for r, is_wanted in zip(kernel.results, wanted, strict=True)
            ]
            yield Kernel(op, (*args[:-1], wanted), kwargs, results)
    elif op.overloadpacket is aten._fused_adamw_:
        groups = defaultdict(list)
        for index, parameter in enumerate(args[0]):
            groups[index if parameter.numel() >= LARGE_PARAMETER else None].append(index)
        for group in groups.values():
            yield Kernel(op, [column and [column[i] for i in group] for column in args], kwargs, [])
    else:
        yield kernel


def share_memory(kernels: list[Kernel], temporaries: set[Memory], lanes: list[int]) -> None:
    """A temporary takes the place of the latest that its lane is done with, which is in cache."""
    last_use = {memory: kernel for kernel in kernels for memory in kernel.reads + kernel.makes}
    free: defaultdict[tuple[int, int], list[Memory]] = defaultdict(list)  # by lane and size
    places: dict[Memory, Memory] = {}
    for kernel, lane in zip(kernels, lanes, strict=True):
        for memory in kernel.makes:
            if memory in temporaries:
                same_size = free[lane, memory.nbytes()]
                places[memory] = same_size.pop() if same_size else memory
        for memory in dict.fromkeys(kernel.reads + kernel.makes):
            if memory in places and last_use[memory] is kernel:
                free[lane, memory.nbytes()].append(places[memory])
    for kernel in kernels:
        kernel.move(places)
