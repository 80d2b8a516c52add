"""A prediction of the return that reads the same for every head."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(slots=True)
class Values:
    """The return, as `n` weighted atoms. The scalar head has one atom, which is Q itself.

    A network gives `[batch, actions, n]`. Choosing the action leaves `[batch, n]`. Arithmetic with
    numbers and tensors broadcasts as it would with `.q`, and moves every atom:
    `reward + discount * values`.
    """

    atoms: Tensor
    log_probs: Tensor | None = None  # like `atoms`; None where all weigh the same
    fractions: Tensor | None = None  # `[batch, n]`: which quantile each atom is
    mask: Tensor | None = None  # `[batch, actions]`: True for the legal ones

    @property
    def q(self) -> Tensor:
        """The expected return: `[batch, actions]`, or `[batch]` once the action is chosen.

        An illegal action has −inf, so that a max or a softmax passes it over.
        """
        return self._mean if self.mask is None else self._mean.where(self.mask, -torch.inf)

    @property
    def _mean(self) -> Tensor:
        if self.log_probs is not None:
            return (self.atoms * self.log_probs.exp()).sum(-1)
        return self.atoms.squeeze(-1) if self.atoms.shape[-1] == 1 else self.atoms.mean(-1)

    @property
    def probs(self) -> Tensor:
        if self.log_probs is None:
            return torch.full_like(self.atoms, 1 / self.atoms.shape[-1])
        return self.log_probs.exp()

    def at(self, action: Tensor) -> Values:
        """Q(s, a) for one action in each state."""
        index = action.view(-1, 1, 1).expand(-1, 1, self.atoms.shape[-1])
        log_probs = None if self.log_probs is None else self.log_probs.gather(1, index).squeeze(1)
        return Values(self.atoms.gather(1, index).squeeze(1), log_probs, self.fractions)

    def argmax(self) -> Tensor:
        return self.q.argmax(1)

    def max(self) -> Values:
        """max_a Q(s, a)."""
        return self.at(self.argmax())

    def under(self, policy: Tensor) -> Values:
        """Σ_a π(a|s) Q(s, a), for a policy `[batch, actions]`, among the legal actions."""
        if self.mask is not None:
            policy = policy * self.mask
            policy = policy / policy.sum(1, keepdim=True)
        weights = policy[:, :, None]
        if self.log_probs is None:
            return Values((weights * self.atoms).sum(1), None, self.fractions)
        return Values(self.atoms[:, 0], (weights.log() + self.log_probs).logsumexp(1))

    def chunk(self, parts: int) -> list[Values]:
        """Split the batch."""
        fields = (self.atoms, self.log_probs, self.fractions, self.mask)
        return list(map(Values, *([None] * parts if f is None else f.chunk(parts) for f in fields)))

    def detach(self) -> Values:
        fields = (self.atoms, self.log_probs, self.fractions, self.mask)
        return Values(*(field if field is None else field.detach() for field in fields))  # type: ignore[arg-type]

    def clamp(self, min: float | None = None, max: float | None = None) -> Values:
        return self._with(self.atoms.clamp(min, max))

    def _with(self, atoms: Tensor) -> Values:
        return Values(atoms, self.log_probs, self.fractions, self.mask)

    def _apply(self, operation: Callable[[Any, Any], Tensor], other: Operand) -> Values:
        if isinstance(other, Values):
            if self.log_probs is not None or other.log_probs is not None:
                raise TypeError("C51's distributions cannot be combined. Use .q of one of them.")
            return self._with(operation(self.atoms, other.atoms))
        for_atoms = other.unsqueeze(-1) if isinstance(other, Tensor) else other
        return self._with(operation(self.atoms, for_atoms))

    def __add__(self, other: Operand) -> Values:
        return self._apply(operator.add, other)

    def __sub__(self, other: Operand) -> Values:
        return self._apply(operator.sub, other)

    def __rsub__(self, other: Operand) -> Values:
        return -self + other

    def __mul__(self, other: Operand) -> Values:
        return self._apply(operator.mul, other)

    def __truediv__(self, other: Operand) -> Values:
        return self._apply(operator.truediv, other)

    def __rtruediv__(self, other: Operand) -> Values:
        return self._with(self.atoms.reciprocal()) * other

    def __neg__(self) -> Values:
        return self._with(-self.atoms)

    __radd__ = __add__
    __rmul__ = __mul__
    __array_ufunc__ = None  # NumPy's numbers then leave the arithmetic to this class

    @classmethod
    def __torch_function__(cls, op: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        # Without this, `tensor * values` gets to `__rmul__` by way of a slow C++ exception.
        reflected = {"add": cls.__add__, "mul": cls.__mul__}.get(op.__name__)
        fits = reflected and not kwargs and isinstance(args[1], Values)
        return reflected(args[1], args[0]) if reflected and fits else NotImplemented


Operand = Values | Tensor | float
