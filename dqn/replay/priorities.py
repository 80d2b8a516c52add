"""Proportional prioritised sampling (Schaul et al. 2016), on tensors and with no host read."""

import math

import torch
from torch import Tensor

FAN_OUT = 32  # a wide tree is shallow: four levels hold a million leaves
SMALLEST_ERROR = 1e-8  # keeps every stored transition reachable


class Priorities:
    """A sum tree. A leaf is errorᵅ, or 0 for a slot that must not be sampled.

    Parents are summed afresh from their children, so rounding errors never build up.
    """

    def __init__(self, slots: int, alpha: float, device: torch.device) -> None:
        self.alpha = alpha
        self._levels: list[Tensor] = []  # leaves first; each is [nodes, FAN_OUT]
        while not self._levels or slots > 1:
            slots = math.ceil(slots / FAN_OUT)
            self._levels.append(torch.zeros(slots, FAN_OUT, dtype=torch.float64, device=device))
        self.leaves = self._levels[0].view(-1)
        self.largest = torch.ones((), dtype=torch.float64, device=device)
        self._position = torch.arange(FAN_OUT, device=device)
        # Running sums as a matrix product, because CUDA's float cumsum is not deterministic.
        self._sum_before = (self._position[:, None] < self._position).double()

    def tensors(self) -> dict[str, Tensor]:
        return {"largest": self.largest} | {f"level{i}": t for i, t in enumerate(self._levels)}

    def admit(self, slots: Tensor) -> None:
        """New transitions get the largest priority so far, so that each is soon seen."""
        self._set(slots, self.largest.expand(len(slots)))

    def remove(self, slots: Tensor) -> None:
        self._set(slots, self.largest.new_zeros(len(slots)))

    def update(self, slots: Tensor, errors: Tensor) -> None:
        """A NaN or infinite error changes nothing."""
        values = errors.double().clamp(min=SMALLEST_ERROR) ** self.alpha
        values = torch.where(errors.isfinite(), values, self.leaves.take(slots))
        self.largest.copy_(torch.maximum(self.largest, values.max()))
        self._set(slots, values)

    def _set(self, slots: Tensor, values: Tensor) -> None:
        # A slot drawn twice keeps its larger value, whichever write a GPU does last.
        self.leaves.scatter_reduce_(0, slots, values, "amax", include_self=False)
        for children, parents in zip(self._levels, self._levels[1:], strict=False):
            slots = slots // FAN_OUT
            parents.view(-1).scatter_(0, slots, children.index_select(0, slots).sum(1))

    def find(self, fractions: Tensor) -> Tensor:
        """The slot at each fraction, from 0 to 1, of the total. Its priority is never 0."""
        remaining = fractions[:, None] * self._levels[-1].sum()
        node = torch.zeros_like(fractions, dtype=torch.int64)
        for level in reversed(self._levels):
            children = level.index_select(0, node)
            before = children @ self._sum_before
            reached = (before <= remaining) & (children > 0)
            child = (reached * self._position).amax(1, keepdim=True)
            remaining = remaining - before.gather(1, child)
            node = node * FAN_OUT + child[:, 0]
        return node

    def weights(self, slots: Tensor, beta: Tensor) -> Tensor:
        """Importance weights P^−β, divided by the largest of their batch: `[..., batch]`."""
        priorities = self.leaves.take(slots)
        return ((priorities.amin(-1, keepdim=True) / priorities) ** beta).float()
