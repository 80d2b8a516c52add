"""How far a prediction is from its target. Each loss gives one number for each transition."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

Loss = Callable[[Tensor, Tensor], Tensor]


def mse(q: Tensor, target: Tensor) -> Tensor:
    """(target − Q)². Both are `[batch]`."""
    return (target - q) ** 2


def huber(q: Tensor, target: Tensor) -> Tensor:
    """½δ² up to |δ| = 1 and linear beyond, so the gradient is δ clipped to ±1."""
    return F.huber_loss(q, target, reduction="none")


LOSSES: dict[str, Loss] = {"mse": mse, "huber": huber}


def project(atoms: Tensor, probs: Tensor, support: Tensor) -> Tensor:
    """Share each atom's mass between its two neighbours on an evenly spaced support.

    Equation 7 of Bellemare et al. 2017. `[batch, n]`, `[batch, n]`, `[m]` → `[batch, m]`.
    """
    last = len(support) - 1
    position = ((atoms - support[0]) * (last / (support[-1] - support[0]))).clamp(0, last)
    distance = (position[:, :, None] - torch.arange(last + 1, device=atoms.device)).abs()
    return (probs[:, None] @ (1 - distance).clamp(min=0))[:, 0]


def kl_divergence(log_probs: Tensor, target_probs: Tensor) -> Tensor:
    """KL(target ‖ prediction), which has the gradient of the cross-entropy. Both `[batch, n]`."""
    return (torch.xlogy(target_probs, target_probs) - target_probs * log_probs).sum(1)


def quantile_huber(quantiles: Tensor, fractions: Tensor, targets: Tensor, kappa: float) -> Tensor:
    """Σᵢ meanⱼ |τᵢ − 1[δᵢⱼ < 0]| Huber_κ(δᵢⱼ) / κ, with δᵢⱼ = targetⱼ − quantileᵢ.

    Dabney et al. 2018. `quantiles` and `fractions` are `[batch, n]`, `targets` `[batch, m]`.
    """
    predicted, wanted = torch.broadcast_tensors(quantiles[:, :, None], targets[:, None, :])
    size = F.smooth_l1_loss(predicted, wanted, reduction="none", beta=kappa)
    weight = torch.where(wanted < predicted, 1 - fractions[:, :, None], fractions[:, :, None])
    return (weight * size).mean(2).sum(1)
