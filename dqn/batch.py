"""What replay hands to the learner."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch import Tensor

# A dict if the observation has several parts, or comes with an action mask.
Observation = Tensor | dict[str, Tensor]


class Batch(NamedTuple):
    """Transitions from s to s′, which lies up to n steps later. All are `[batch, ...]`."""

    observation: Observation  # s
    action: Tensor  # a
    reward: Tensor  # r₀ + γ r₁ + … up to s′
    discount: Tensor  # γⁿ, or 0 where s′ is terminal
    next_observation: Observation  # s′
    next_action: Tensor  # the action taken in s′, or −1 where a time limit left none
    weight: Tensor  # corrects for prioritised sampling; otherwise 1

    def chunk(self, parts: int) -> Iterator["Batch"]:
        return map(Batch, *(chunk(column, parts) for column in self))


def chunk(column: Any, parts: int) -> list[Any]:
    """Split a tensor, or a dict of them, along the batch."""
    if isinstance(column, Tensor):
        return list(column.chunk(parts))
    pieces = zip(*(tensor.chunk(parts) for tensor in column.values()), strict=True)
    return [dict(zip(column, piece, strict=True)) for piece in pieces]


def each_tensor(function: Callable[[Tensor], Any], nest: Any) -> Any:
    """Apply `function` to a tensor, or to each one in a dict or a `Batch`."""
    if isinstance(nest, Batch):
        return Batch._make(each_tensor(function, column) for column in nest)
    if isinstance(nest, dict):
        return {name: function(tensor) for name, tensor in nest.items()}
    return function(nest)


def tensors_in(*nests: Any) -> list[Tensor]:
    found: list[Tensor] = []
    for nest in nests:
        each_tensor(found.append, nest)
    return found
