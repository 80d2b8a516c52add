"""Optimisers whose whole state, the rate included, is tensors that exist from the start.

A CUDA graph needs that. It also spares the second that `torch.optim` spends importing a compiler.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from dqn.networks.layers import LARGE_MATRIX


class Optimizer(ABC):
    def __init__(self, parameters: dict[str, Tensor], lr: float, eps: float) -> None:
        self._names, self._parameters = list(parameters), list(parameters.values())
        self._eps = eps
        self.lr = torch.tensor(lr, device=self._parameters[0].device)
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._count = torch.zeros_like(self.lr)

    def tensors(self) -> dict[str, Tensor]:
        groups = {"mean": self._means, "square": self._squares}
        return {"count": self._count} | {
            f"{name}.{kind}": tensor
            for kind, group in groups.items()
            for name, tensor in zip(self._names, group, strict=True)
        }

    @abstractmethod
    def step(self, gradients: list[Tensor], divisor: Tensor | None = None) -> None:
        """Descend by `gradients / divisor`, without autograd. Each has its parameter's layout."""


class Adam(Optimizer):
    """PyTorch's fused kernel: one pass over all the weights."""

    def step(self, gradients: list[Tensor], divisor: Tensor | None = None) -> None:
        self._descend(range(len(gradients)), gradients, divisor)

    def _descend(self, which: Sequence[int], gradients: list[Tensor], by: Tensor | None) -> None:
        self._count += 1
        groups = (self._parameters, gradients, self._means, self._squares)
        parameters, gradients, means, squares = ([group[i] for i in which] for group in groups)
        torch._fused_adam_(
            parameters,
            gradients,
            means,
            squares,
            [],
            [self._count] * len(gradients),
            lr=self.lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=self._eps,
            amsgrad=False,
            maximize=False,
            grad_scale=by,
        )


class Muon(Adam):
    """Convolutions move equally far in each direction of their momentum (Jordan et al. 2024).

    So large things on the screen do not crowd out small ones. The other weights follow Adam: the
    dense layer is too large to orthogonalise at every update.
    """

    MOMENTUM = 0.95
    STEP = 0.4  # a step's root mean square, in rates: about that of Adam's

    def step(self, gradients: list[Tensor], divisor: Tensor | None = None) -> None:
        self._descend([i for i, g in enumerate(gradients) if g.ndim != 4], gradients, divisor)
        for kernel, gradient, mean in zip(self._parameters, gradients, self._means, strict=True):
            if kernel.ndim == 4:
                clipped = gradient if divisor is None else gradient / divisor
                mean.lerp_(clipped, 1 - self.MOMENTUM)
                direction = orthogonalize(clipped.lerp(mean, self.MOMENTUM).flatten(1))  # Nesterov
                size = self.STEP * max(direction.shape) ** 0.5
                kernel.addcmul_(direction.reshape(kernel.shape), self.lr, value=-size)


def orthogonalize(matrix: Tensor) -> Tensor:
    """U S Vᵀ → about U Vᵀ, by five Newton–Schulz steps. Each maps s to a s + b s³ + c s⁵."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    a, b, c = 3.4445, -4.775, 2.0315
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class RMSProp(Optimizer):
    """θ ← θ − lr g / √(E[g²] − E[g]² + ε) (Mnih et al. 2015). PyTorch's has ε outside the root."""

    DECAY = 0.95

    def step(self, gradients: list[Tensor], divisor: Tensor | None = None) -> None:
        if divisor is not None:
            torch._foreach_div_(gradients, divisor)
        for parameter, gradient, mean, square in zip(
            self._parameters, gradients, self._means, self._squares, strict=True
        ):
            mean.lerp_(gradient, 1 - self.DECAY)
            square.mul_(self.DECAY).addcmul_(gradient, gradient, value=1 - self.DECAY)
            variance = torch.addcmul(square, mean, mean, value=-1).clamp_(min=0)
            parameter.addcmul_(variance.add_(self._eps).rsqrt_().mul_(gradient), -self.lr)


OPTIMIZERS: dict[str, type[Adam | RMSProp]] = {"adam": Adam, "muon": Muon, "rmsprop": RMSProp}


def norm(gradients: list[Tensor]) -> Tensor:
    # On a CPU, a dot product is several times as fast as a norm.
    large = [g.flatten() for g in gradients if g.is_cpu and g.numel() >= LARGE_MATRIX]
    rest = [g for g in gradients if not g.is_cpu or g.numel() < LARGE_MATRIX]
    sizes = [*torch._foreach_norm(rest), *(g.dot(g).sqrt() for g in large)]
    return torch.linalg.vector_norm(torch.stack(sizes))
