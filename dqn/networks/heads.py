"""Heads: each says what the network's outputs mean."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dqn.settings import Agent


class Distribution(NamedTuple):
    """The return of each action, as weighted atoms. The fields are those of `Values`."""

    atoms: Tensor
    log_probs: Tensor | None = None
    fractions: Tensor | None = None


class Head(nn.Module):
    """The scalar head, whose one output for each action is Q itself."""

    outputs = 1  # for each action

    def embed(self, features: Tensor, sample: bool) -> tuple[Tensor, Tensor | None]:
        """What the dense layers get, and the quantile fractions that it stands for."""
        return features, None

    def read(self, outputs: Tensor, fractions: Tensor | None) -> Distribution:
        """Interpret the network's `[batch, actions, outputs]`."""
        return Distribution(outputs)


class Categorical(Head):
    """C51: the probabilities of fixed returns (Bellemare et al. 2017)."""

    support: Tensor

    def __init__(self, atoms: int, v_min: float, v_max: float) -> None:
        super().__init__()
        self.outputs = atoms
        self.register_buffer("support", torch.linspace(v_min, v_max, atoms))

    def set_bound(self, bound: float) -> None:
        self.support.copy_(torch.linspace(-bound, bound, self.outputs, device=self.support.device))

    def read(self, outputs: Tensor, fractions: Tensor | None) -> Distribution:
        return Distribution(self.support.expand_as(outputs), outputs.log_softmax(-1))


class Quantiles(Head):
    """QR-DQN: the returns at fixed quantiles (Dabney, Rowland et al. 2018)."""

    midpoints: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.outputs = count
        self.register_buffer("midpoints", (torch.arange(count) + 0.5) / count, persistent=False)

    def read(self, outputs: Tensor, fractions: Tensor | None) -> Distribution:
        return Distribution(outputs, fractions=self.midpoints.expand(outputs.shape[0], -1))


class ImplicitQuantiles(Quantiles):
    """IQN: the return at any quantile, given as an input (Dabney, Ostrovski et al. 2018)."""

    COSINES = 64
    FIXED_QUANTILES = 32  # for the deterministic policy
    frequencies: Tensor

    def __init__(self, features: int, samples: int) -> None:
        super().__init__(self.FIXED_QUANTILES)
        self.outputs, self._samples = 1, samples
        self.embedding = nn.Linear(self.COSINES, features)
        self.register_buffer("frequencies", torch.arange(self.COSINES) * torch.pi, persistent=False)

    def embed(self, features: Tensor, sample: bool) -> tuple[Tensor, Tensor]:
        """`[batch, features]` → `[batch, quantiles, features]`."""
        if sample:
            fractions = torch.rand(len(features), self._samples, device=features.device)
        else:
            fractions = self.midpoints[None]
        embedded = self.embedding((fractions[:, :, None] * self.frequencies).cos()).relu_()
        features = features.to(embedded.dtype)  # in bfloat16, the large product then is too
        # `len(features)` would fix the batch's size in an exported model.
        return features[:, None] * embedded, fractions.expand(features.shape[0], -1)

    def read(self, outputs: Tensor, fractions: Tensor | None) -> Distribution:
        return Distribution(outputs.squeeze(-1).transpose(1, 2), fractions=fractions)


def make_head(settings: Agent, features: int) -> Head:
    match settings.head:
        case "c51":
            if settings.v_min == "auto" or settings.v_max == "auto":
                return Categorical(settings.atoms, -10, 10)  # until rewards have been seen
            return Categorical(settings.atoms, settings.v_min, settings.v_max)
        case "qr":
            return Quantiles(settings.quantiles)
        case "iqn":
            return ImplicitQuantiles(features, settings.iqn_samples)
    return Head()
