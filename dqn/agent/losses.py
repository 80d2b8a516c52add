"""How far a prediction is from its target. Each loss gives one number for each transition."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

Loss = Callable[[Tensor, Tensor], Tensor]
_UNIT = 2.0**60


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
    below = position.long().clamp(0, last - 1)  # so that the last atom too has one above it
    share_above = position - below
    shares = torch.cat([probs * (1 - share_above), probs * share_above], dim=1)
    # Summed as integers, which a GPU adds to the same result in any order.
    total = below.new_zeros(len(atoms), last + 1)
    total.scatter_add_(1, torch.cat([below, below + 1], dim=1), (shares * _UNIT).long())
    return total / _UNIT + 0 * shares.sum(1, keepdim=True)  # integers would hide a NaN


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
