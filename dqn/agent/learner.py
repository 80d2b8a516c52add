"""One update, for every member of the family: target, prediction, loss, gradient step."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dqn.agent.losses import TDLoss
from dqn.agent.network import QNetwork
from dqn.agent.optimizers import OPTIMIZERS
from dqn.agent.targets import TargetRule
from dqn.agent.values import Values
from dqn.batch import Batch
from dqn.networks.augmentation import augment
from dqn.settings import Agent


class Update(NamedTuple):
    """What an auxiliary loss gets to see."""

    batch: Batch
    values: Values  # Q(s, ·) for all actions, with gradient
    features: Tensor  # the torso's output for s, `[batch, features]`, with gradient
    online: QNetwork
    target: QNetwork


Auxiliary = Callable[[Update], Tensor]


class Result(NamedTuple):
    """What an update found before its step. All are `[batch]`."""

    loss: Tensor  # the TD loss
    total_loss: Tensor  # plus the auxiliary loss
    q: Tensor
    target: Tensor


class Learner:
    def __init__(
        self,
        online: QNetwork,
        settings: Agent,
        target_rule: TargetRule,
        loss: TDLoss,
        auxiliary: Auxiliary | None = None,
    ) -> None:
        self.online = self.target = self.average = online
        if settings.has_target_network:
            self.target = copy.deepcopy(online).requires_grad_(False)
        if settings.weight_averaging:
            self.average = copy.deepcopy(online).requires_grad_(False)
        self.target_rule, self.loss, self.auxiliary = target_rule, loss, auxiliary
        self.tau = settings.tau
        self.augments = settings.augment
        self.largest_return = torch.full_like(online.reward_unit, torch.inf)  # that is believable
        self._loss_degree = 2 if settings.head == "scalar" else 1  # a quantile loss is linear
        parameters = dict(online.named_parameters())
        if isinstance(auxiliary, nn.Module):
            parameters |= dict(auxiliary.named_parameters("auxiliary"))
        self.optimizer = OPTIMIZERS[settings.optimizer](parameters, settings)

    def update(self, batch: Batch, target: Values | None = None) -> Result:
        """Move Q(s, a) one gradient step towards its target, which by default the rule gives."""
        if self.augments:
            batch = augment(batch, self.online.layout)
        if target is None:
            with torch.no_grad():
                target = self.target_rule(batch, self.online, self.target)
        if self.online.normalizer is not None:
            self.follow_targets(target)

        values, features = self.online.learning_pass(batch.observation)
        prediction = values.at(batch.action)
        total = objective = loss = self.loss(prediction, target)
        if self.auxiliary is not None:
            extra = self.auxiliary(Update(batch, values, features, self.online, self.target))
            total, objective = loss + extra, loss + self.like_td_loss(extra)
        self.optimizer.minimize(objective, batch.weight)  # one step down their weighted mean

        if self.tau is not None:
            self.move_target(self.tau)
        return Result(loss.detach(), total.detach(), prediction.detach().q, target.q)

    def like_td_loss(self, loss: Tensor) -> Tensor:
        """Pop-Art divides the TD loss. Another loss keeps its weight if it is divided alike."""
        normalizer = self.online.normalizer
        return loss if normalizer is None else loss / normalizer.scale**self._loss_degree

    @property
    def networks(self) -> list[QNetwork]:
        return list(dict.fromkeys((self.online, self.target, self.average)))

    def sync_target(self) -> None:
        self.target.load_state_dict(self.online.state_dict())

    def sync_all(self) -> None:
        for network in self.networks[1:]:
            network.load_state_dict(self.online.state_dict())

    @torch.no_grad()
    def move_average(self, share: float) -> None:
        """θ_average ← (1 − share) θ_average + share θ, with the scales that the weights go with."""
        for old, new in zip(self.average.parameters(), self.online.parameters(), strict=True):
            old.lerp_(new, share)
        for buffer, latest in zip(self.average.buffers(), self.online.buffers(), strict=True):
            if latest.is_floating_point():  # a user's may hold −inf, which has no average
                latest = buffer.lerp(latest, share).where(latest.isfinite(), latest)
            buffer.copy_(latest)

    @torch.no_grad()
    def move_target(self, tau: float) -> None:
        """θ_target ← (1 − τ) θ_target + τ θ. Buffers, such as running statistics, are copied."""
        for old, new in zip(self.target.parameters(), self.online.parameters(), strict=True):
            old.lerp_(new, tau)
        for buffer, latest in zip(self.target.buffers(), self.online.buffers(), strict=True):
            buffer.copy_(latest)

    def follow_targets(self, target: Values) -> None:
        """Pop-Art. Soft updates mix the two networks' weights, which must then share one scale."""
        # Diverging targets must not raise the scale, whose larger steps would feed the divergence.
        atoms = target.atoms.clamp(-self.largest_return, self.largest_return)
        for network in (self.online,) if self.tau is None else (self.online, self.target):
            assert network.normalizer is not None
            network.normalizer.observe(atoms, network.output_layers())

    def tensors(self) -> dict[str, Tensor]:
        """The networks' and the optimiser's state, live: writing into these restores it."""
        parts = {
            "online": self.online.state_dict(),
            "target": self.target.state_dict() if self.target is not self.online else {},
            "average": self.average.state_dict() if self.average is not self.online else {},
            "optimizer": self.optimizer.tensors(),
        }
        return {f"{part}.{name}": t for part, named in parts.items() for name, t in named.items()}
