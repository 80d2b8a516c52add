"""How far a prediction is from its target. Each loss gives one number for each transition."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from dqn.agent.values import Values
from dqn.networks.normalizer import TargetNormalizer
from dqn.settings import Agent

Loss = Callable[[Tensor, Tensor], Tensor]  # between Q and its target
TDLoss = Callable[[Values, Values], Tensor]  # between their distributions, for any head
_UNIT = 2.0**60


def mse(q: Tensor, target: Tensor) -> Tensor:
    """(target − Q)². Both are `[batch]`."""
    return (target - q) ** 2


def huber(q: Tensor, target: Tensor, *, delta: Annotated[float, Field(gt=0)] = 1.0) -> Tensor:
    """Half the squared error up to `delta` and linear beyond, which clips the gradient."""
    return F.huber_loss(q, target, reduction="none", delta=delta)


LOSSES: dict[str, Callable[..., Tensor]] = {"mse": mse, "huber": huber}


def scalar(prediction: Values, target: Values, *, loss: Loss) -> Tensor:
    return loss(prediction.q, target.q)


def categorical(prediction: Values, target: Values) -> Tensor:
    """The KL divergence from the target, once that is moved onto the prediction's atoms."""
    assert prediction.log_probs is not None
    projected = project(target.atoms, target.probs, support=prediction.atoms[0].detach())
    return kl_divergence(prediction.log_probs, projected)


def quantile(prediction: Values, target: Values, *, kappa: float) -> Tensor:
    assert prediction.fractions is not None
    return quantile_huber(prediction.atoms, prediction.fractions, target.atoms, kappa)


def normalized(
    prediction: Values, target: Values, *, loss: TDLoss, normalizer: TargetNormalizer
) -> Tensor:
    """Pop-Art: the loss is taken in units of the targets' spread."""
    mean, scale = normalizer.mean, normalizer.scale
    return loss((prediction - mean) / scale, (target - mean) / scale)


def choose_loss(settings: Agent, loss: Loss, normalizer: TargetNormalizer | None) -> TDLoss:
    """`loss` is for the scalar head. The others have their own."""
    chosen: TDLoss = partial(scalar, loss=loss)
    if settings.head == "c51":
        chosen = categorical
    elif settings.head in ("qr", "iqn"):
        chosen = partial(quantile, kappa=settings.kappa)
    return chosen if normalizer is None else partial(normalized, loss=chosen, normalizer=normalizer)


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
