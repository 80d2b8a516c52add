"""One update, for every member of the family: tensors in, tensors out, and no host read."""

import copy

import torch
from torch import Tensor

from dqn.agent.network import QNetwork
from dqn.agent.optimizers import OPTIMIZERS, clip_norm, norm
from dqn.agent.targets import TargetRule, choose_target
from dqn.batch import Batch
from dqn.errors import BadInput
from dqn.settings import Agent


class Learner:
    def __init__(self, online: QNetwork, settings: Agent, rule: TargetRule | None = None) -> None:
        self.online = online
        self.target = copy.deepcopy(online) if settings.target_sync else online
        self._rule = rule or choose_target(settings)
        self._grad_clip = settings.grad_clip
        parameters = {name: p for name, p in online.named_parameters() if p.requires_grad}
        self._parameters: list[Tensor] = list(parameters.values())
        optimizer = OPTIMIZERS[settings.optimizer]
        self.optimizer = optimizer(dict(parameters), settings.lr, settings.optimizer_eps)
        device = self.optimizer.lr.device
        # Sums over recent updates, read only when a line is logged.
        self._sums = torch.zeros(5, dtype=torch.float64, device=device)
        self._summed = torch.zeros((), dtype=torch.int64, device=device)
        self.finite_updates = torch.zeros((), dtype=torch.int64, device=device)
        self._grad_norm: Tensor | None = None

    def update(self, batch: Batch) -> Tensor:
        """One gradient step. Returns each transition's error, `[batch]`, for the priorities."""
        online, normalizer = self.online, self.online.normalizer
        with torch.no_grad():
            target = self._rule(batch, online, self.target)
            if normalizer is not None:
                normalizer.observe(target.atoms, online.output_layers())

        prediction = online.learning_pass(batch.observation).at(batch.action)
        if normalizer is None:
            loss = online.head.loss(prediction, target)
        else:
            loss = online.head.loss(normalizer.normalize(prediction), normalizer.normalize(target))
        if loss.shape != batch.weight.shape:
            raise BadInput(
                f"agent.loss should give one loss for each of the {len(batch.weight)} "
                f"transitions, and gave the shape {list(loss.shape)}."
            )
        for parameter in self._parameters:
            parameter.grad = None
        (batch.weight * loss).mean().backward()

        with torch.no_grad():
            self._descend()
            q, wanted = prediction.q, target.q
            td_error = (wanted - q).abs()
            self._sums += torch.stack([loss, q, wanted, wanted * wanted, td_error]).mean(1)
            self._summed += 1
            self.finite_updates += self._sums[0] < torch.inf  # false for NaN too
            return online.head.error(loss.detach(), td_error)

    def _descend(self) -> None:
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        if self._grad_clip is not None:
            self._grad_norm = clip_norm(gradients, self._grad_clip)
        self.optimizer.step(gradients)

    @torch.no_grad()
    def greedy_actions(self, observation: Tensor) -> Tensor:
        return self.online(observation).argmax()

    def sync_target(self) -> None:
        self.target.load_state_dict(self.online.state_dict())

    def metrics(self) -> dict[str, float]:
        """Means over the updates since the last call. This reads from the device."""
        count = int(self._summed)
        if not count:
            return {}
        loss, q, target, target_square, td_error = (self._sums / count).tolist()
        self._sums.zero_()
        self._summed.zero_()
        metrics = {
            "train/loss": loss,
            "train/q_mean": q,
            "diagnostics/target_mean": target,
            "diagnostics/target_std": max(target_square - target * target, 0) ** 0.5,
            "diagnostics/td_error": td_error,
        }
        if gradients := [p.grad for p in self._parameters if p.grad is not None]:
            unclipped = self._grad_norm
            size = norm(gradients) if unclipped is None else unclipped
            metrics["diagnostics/grad_norm"] = float(size)
        return metrics

    def tensors(self) -> dict[str, Tensor]:
        """The whole state, live: writing into these restores it."""
        parts = {
            "online": self.online.state_dict(),
            "target": self.target.state_dict() if self.target is not self.online else {},
            "optimizer": self.optimizer.tensors(),
            "metrics": {"sums": self._sums, "summed": self._summed, "finite": self.finite_updates},
        }
        return {f"{part}.{name}": t for part, named in parts.items() for name, t in named.items()}
