"""Heads: each says what the network's outputs mean, and owns the loss that goes with it."""

import torch
from torch import Tensor, nn

from dqn.agent import losses
from dqn.agent.values import Values
from dqn.settings import Agent


class Head(nn.Module):
    outputs = 1  # for each action

    def embed(self, features: Tensor, sample: bool) -> tuple[Tensor, Tensor | None]:
        """What the dense layers get, and the quantile fractions that it stands for."""
        return features, None

    def values(self, outputs: Tensor, fractions: Tensor | None) -> Values:
        """Read the network's `[batch, actions, outputs]`."""
        return Values(outputs)

    def loss(self, prediction: Values, target: Values) -> Tensor:
        raise NotImplementedError

    def error(self, loss: Tensor, td_error: Tensor) -> Tensor:
        """What prioritised replay ranks transitions by."""
        return loss


class Scalar(Head):
    """Q itself."""

    def __init__(self, loss: losses.Loss) -> None:
        super().__init__()
        self._loss = loss

    def loss(self, prediction: Values, target: Values) -> Tensor:
        return self._loss(prediction.q, target.q)

    def error(self, loss: Tensor, td_error: Tensor) -> Tensor:
        return td_error


class Categorical(Head):
    """C51: the probabilities of fixed returns (Bellemare et al. 2017)."""

    support: Tensor

    def __init__(self, atoms: int, v_min: float, v_max: float) -> None:
        super().__init__()
        self.outputs = atoms
        self.register_buffer("support", torch.linspace(v_min, v_max, atoms))

    def cover(self, rewards: Tensor, gamma: float) -> None:
        """Fit a symmetric support to the returns that such rewards can add up to.

        The largest reward at every step is the bound. Where large rewards are rare that wastes
        nearly all atoms, so it is lowered to four times the usual reward at every step.
        """
        horizon = 1 / max(1 - gamma, 1e-3)
        largest, usual = float(rewards.abs().max()), float(rewards.abs().mean())
        bound = min(1.2 * largest * horizon, max(2 * largest, 4 * usual * horizon))
        if bound > 0:
            self.support.copy_(torch.linspace(-bound, bound, self.outputs))

    def values(self, outputs: Tensor, fractions: Tensor | None) -> Values:
        return Values(self.support.expand_as(outputs), outputs.log_softmax(-1))

    def loss(self, prediction: Values, target: Values) -> Tensor:
        assert prediction.log_probs is not None and target.log_probs is not None
        projected = losses.project(target.atoms, target.log_probs.exp(), self.support)
        return losses.kl_divergence(prediction.log_probs, projected)


class Quantiles(Head):
    """QR-DQN: the returns at fixed quantiles (Dabney, Rowland et al. 2018)."""

    midpoints: Tensor

    def __init__(self, count: int, kappa: float) -> None:
        super().__init__()
        self.outputs, self._kappa = count, kappa
        self.register_buffer("midpoints", (torch.arange(count) + 0.5) / count, persistent=False)

    def values(self, outputs: Tensor, fractions: Tensor | None) -> Values:
        return Values(outputs, fractions=self.midpoints.expand(len(outputs), -1))

    def loss(self, prediction: Values, target: Values) -> Tensor:
        assert prediction.fractions is not None
        return losses.quantile_huber(
            prediction.atoms, prediction.fractions, target.atoms, self._kappa
        )


class ImplicitQuantiles(Quantiles):
    """IQN: the return at any quantile, given as an input (Dabney, Ostrovski et al. 2018)."""

    COSINES = 64
    FIXED_QUANTILES = 32  # for the deterministic policy
    frequencies: Tensor

    def __init__(self, features: int, samples: int, kappa: float) -> None:
        super().__init__(self.FIXED_QUANTILES, kappa)
        self.outputs, self._samples = 1, samples
        self.embedding = nn.Linear(self.COSINES, features)
        self.register_buffer("frequencies", torch.arange(self.COSINES) * torch.pi, persistent=False)

    def embed(self, features: Tensor, sample: bool) -> tuple[Tensor, Tensor]:
        """`[batch, features]` → `[batch, quantiles, features]`."""
        if sample:
            fractions = torch.rand(len(features), self._samples, device=features.device)
        else:
            fractions = self.midpoints[None]
        embedded = self.embedding((fractions[:, :, None] * self.frequencies).cos()).relu()
        return features[:, None] * embedded, fractions.expand(len(features), -1)

    def values(self, outputs: Tensor, fractions: Tensor | None) -> Values:
        return Values(outputs.squeeze(-1).transpose(1, 2), fractions=fractions)


def make_head(settings: Agent, features: int, loss: losses.Loss) -> Head:
    match settings.head:
        case "c51":
            if settings.v_min == "auto" or settings.v_max == "auto":
                return Categorical(settings.atoms, -10, 10)  # until `cover` has seen rewards
            return Categorical(settings.atoms, settings.v_min, settings.v_max)
        case "qr":
            return Quantiles(settings.quantiles, settings.kappa)
        case "iqn":
            return ImplicitQuantiles(features, settings.iqn_samples, settings.kappa)
    return Scalar(loss)
