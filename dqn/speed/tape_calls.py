"""The quickest call that repeats each kernel of a tape, with bit-identical results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._ops import OpOverload

from dqn.speed.tape_passes import Kernel

Call = Callable[[], object]

SMALL_BYTES = 2**13  # such memory is never swapped for other, so NumPy may hold on to it
aten = torch.ops.aten
# Both libraries round these exactly. Their square roots, for one, differ.
_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "reciprocal": np.reciprocal,
    "maximum": np.maximum,
}


@contextmanager
def replaying() -> Iterator[None]:
    """The calls need no autograd, and NumPy must take infinities as silently as PyTorch does."""
    with torch._C._InferenceMode(True), np.errstate(all="ignore"):
        yield


def run(calls: list[Call]) -> None:
    with replaying():
        for call in calls:
            call()


@replaying()
def calls_for(kernels: list[Kernel]) -> list[Call]:
    calls = []
    for kernel in kernels:
        calls.append(_by_numpy(kernel) or _by_torch(kernel))
        # `_by_torch` tries each kernel, so those before it must have left its inputs.
        if not kernel.changed:
            calls[-1]()
    return calls


def _by_numpy(kernel: Kernel) -> Call | None:
    """NumPy starts a small kernel in a quarter of the time, and is far quicker at an argmax."""
    op, args, kwargs = kernel.op, kernel.args, kernel.kwargs
    if len(kernel.results) != 1 or any(tensor.dtype != torch.float32 for tensor in kernel.inputs):
        return None
    (result,), is_small = kernel.results, all(map(_is_small, kernel.tensors))
    if op is aten.argmax.default and len(args) == 2:
        if is_small:
            return partial(args[0].numpy().argmax, args[1], result.numpy())
        return lambda: args[0].numpy().argmax(args[1], result.numpy())
    if not (is_small and isinstance(result, Tensor) and result.dtype == torch.float32):
        return None
    if op is aten.pow.Tensor_Scalar and args[1] == 2:
        return partial(np.square, args[0].numpy(), result.numpy())
    if op is aten.clone.default or (op is aten.pow.Tensor_Scalar and args[1] == 1):
        return partial(result.numpy().__setitem__, ..., args[0].numpy())
    ufunc = _UFUNCS.get(op.overloadpacket.__name__.removesuffix("_"))
    if ufunc is None or op.namespace != "aten" or kwargs or len(args) != ufunc.nin:
        return None
    operands = [a.numpy() if isinstance(a, Tensor) else np.array(a, np.float32) for a in args]
    return partial(ufunc, *operands, out=result.numpy())


def _is_small(tensor: Tensor) -> bool:
    return tensor.untyped_storage().nbytes() <= SMALL_BYTES


def _by_torch(kernel: Kernel) -> Call:
    """A call that repeats the kernel, and leaves its results where they are now."""
    op, args, kwargs, results = kernel.op, kernel.args, kernel.kwargs, kernel.results
    if op is aten._foreach_add_.Scalar and (vector := _joined(args[0])) is not None:
        return partial(vector.add_, args[1])
    if op.overloadpacket is aten._fused_adamw_ and (scale := kwargs.get("grad_scale")) is not None:
        # Gradients are seldom clipped, and dividing them by 1 would write them all once more.
        clipped, plain = (_quickest(op, args, kwargs | {"grad_scale": s}) for s in (scale, None))
        divisor = scale.numpy()
        return lambda: plain() if divisor == 1 else clipped()
    if op._schema.is_mutable:
        return _quickest(op, args, kwargs)
    if op is aten._to_copy.default:
        return partial(results[0].copy_, args[0])
    if op is aten.empty_like.default:
        return lambda: None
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
    return (lambda new: swap(new.untyped_storage())) if swap and not _is_small(old) else old.copy_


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
