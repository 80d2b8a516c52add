"""What replay hands to the learner."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """Transitions from s to s′, which lies up to n steps later. All are `[batch, ...]`."""

    observation: Tensor  # s
    action: Tensor  # a
    reward: Tensor  # r₀ + γ r₁ + … up to s′
    discount: Tensor  # γⁿ, or 0 where s′ is terminal
    next_observation: Tensor  # s′
    next_action: Tensor  # the action taken in s′, or −1 where a time limit left none
    weight: Tensor  # corrects for prioritised sampling; otherwise 1

    def chunk(self, parts: int) -> Iterator["Batch"]:
        return map(Batch, *(column.chunk(parts) for column in self))

    def map(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch._make(function(column) for column in self)
