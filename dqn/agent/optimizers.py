"""Optimisers whose whole state, the rate included, is tensors that exist from the start.

Adam is `torch.optim`'s function. Its classes spend over a second importing a compiler, which is a
tenth of a small run, and they lack the Nature paper's RMSProp and Muon for convolutions.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.optim.adam import adam

from dqn.settings import Agent

WORTH_A_CALL = 2**14  # numbers; smaller gradients are joined for their norm
NEGLIGIBLE_MEAN, NEGLIGIBLE_SQUARE = 1e-24, 1e-34  # too small to matter beside an optimiser's ε
BETAS = (0.9, 0.999)  # the decay of Adam's two moments


class Optimizer(ABC):
    def __init__(self, parameters: Mapping[str, Tensor], settings: Agent) -> None:
        trained = {name: p for name, p in parameters.items() if p.requires_grad}
        self._names, self._parameters = list(trained), list(trained.values())
        self._eps, self._decay = settings.optimizer_eps, settings.weight_decay
        self._clip = settings.grad_clip
        self.lr = torch.tensor(settings.lr, device=self._parameters[0].device)
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._counts = self.lr.new_zeros(len(trained))  # of each parameter's steps
        self._count_of_each = self._counts.unbind()
        self._gradients: list[Tensor] = []
        self._norm: Tensor | None = None

    def minimize(self, losses: Tensor, weights: Tensor) -> None:
        """Take one step down the gradient of `(weights * losses).mean()`."""
        self._gradients = []  # their memory serves the new ones
        # Given the shares as `grad_outputs`, PyTorch would import SymPy to compare their shapes.
        loss = (losses * (weights / len(weights))).sum()
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        with torch.no_grad():
            self._gradients = list(map(_laid_out_like, self._parameters, gradients))
            self._norm = divisor = None
            if self._clip is not None:
                self._norm = norm(self._gradients)
                divisor = (self._norm / self._clip).clamp_(min=1)
            self.step(self._gradients, divisor)

    def gradient_norm(self) -> Tensor:
        """Of the latest step, before clipping."""
        return norm(self._gradients) if self._norm is None else self._norm

    @abstractmethod
    def step(self, gradients: list[Tensor], divisor: Tensor | None = None) -> None:
        """Descend by `gradients / divisor`, without autograd. Each has its parameter's layout."""

    def drop_negligible_moments(self) -> None:
        """A dead unit's moments would decay into denormal numbers, on which a CPU is slow."""
        for mean, square in zip(self._means, self._squares, strict=True):
            torch.ops.aten.hardshrink.out(mean, NEGLIGIBLE_MEAN, out=mean)
            torch.ops.aten.hardshrink.out(square, NEGLIGIBLE_SQUARE, out=square)

    def _shrink(self, parameter: Tensor) -> None:
        if self._decay:
            parameter.mul_(1 - self.lr * self._decay)

    def tensors(self) -> dict[str, Tensor]:
        groups = {"mean": self._means, "square": self._squares}
        return {"count": self._counts} | {
            f"{name}.{kind}": tensor
            for kind, group in groups.items()
            for name, tensor in zip(self._names, group, strict=True)
        }


class Adam(Optimizer):
    def step(self, gradients: list[Tensor], divisor: Tensor | None = None) -> None:
        self._descend(range(len(gradients)), gradients, divisor)

    def _rate(self) -> Tensor:
        return self.lr

    def _descend(self, which: Sequence[int], gradients: list[Tensor], by: Tensor | None) -> None:
        groups = (self._parameters, gradients, self._means, self._squares, self._count_of_each)
        parameters, gradients, means, squares, counts = ([g[i] for i in which] for g in groups)
        adam(
            parameters,
            gradients,
            means,
            squares,
            [],
            counts,
            fused=True,
            grad_scale=by,
            lr=self._rate(),
            beta1=BETAS[0],
            beta2=BETAS[1],
            eps=self._eps,
            weight_decay=self._decay,
            decoupled_weight_decay=True,
            amsgrad=False,
            maximize=False,
        )


class RAdam(Adam):
    """Adam with a rate that rises as its estimate of the variance settles (Liu et al. 2020).

    The first five steps, which the paper takes by plain momentum, only gather the moments.
    """

    SETTLED = 20_000  # steps; from here on the factor is 1 in float32

    def __init__(self, parameters: Mapping[str, Tensor], settings: Agent) -> None:
        super().__init__(parameters, settings)
        t = torch.arange(1, self.SETTLED + 2, dtype=torch.float64)
        limit = 2 / (1 - BETAS[1]) - 1
        length = limit - 2 * t * BETAS[1] ** t / (1 - BETAS[1] ** t)  # of the moving average
        factor = ((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)).sqrt()
        self._factors = factor.where(length > 5, 0).to(self.lr)

    def _rate(self) -> Tensor:
        return self.lr * self._factors.take(self._counts[0].clamp(max=self.SETTLED).long())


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
                self._shrink(kernel)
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
        for parameter, gradient, mean, square in zip(
            self._parameters, gradients, self._means, self._squares, strict=True
        ):
            gradient = gradient if divisor is None else gradient.div_(divisor)
            self._shrink(parameter)
            mean.lerp_(gradient, 1 - self.DECAY)
            square.mul_(self.DECAY).addcmul_(gradient, gradient, value=1 - self.DECAY)
            variance = torch.addcmul(square, mean, mean, value=-1).clamp_(min=0)
            parameter.addcmul_(variance.add_(self._eps).rsqrt_().mul_(gradient), -self.lr)


OPTIMIZERS: dict[str, type[Adam | RMSProp]] = {
    "adam": Adam,
    "radam": RAdam,
    "muon": Muon,
    "rmsprop": RMSProp,
}


def norm(gradients: list[Tensor]) -> Tensor:
    if not gradients[0].is_cpu:
        return torch.nn.utils.get_total_norm(gradients, foreach=True)
    # On a CPU, a dot product is several times as fast as a norm.
    pieces = [g.flatten() for g in gradients if g.numel() >= WORTH_A_CALL]
    if small := [g.flatten() for g in gradients if g.numel() < WORTH_A_CALL]:
        pieces.append(torch.cat(small))
    return reduce(torch.add, (piece.dot(piece) for piece in pieces)).sqrt()


def _laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    """The optimiser walks through both in the order of memory."""
    if gradient.stride() == parameter.stride():
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
