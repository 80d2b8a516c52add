"""One update, for every member of the family: tensors in, tensors out, and no host read."""

import copy

import torch
from torch import Tensor

from dqn.agent.network import QNetwork
from dqn.agent.optimizers import OPTIMIZERS, norm
from dqn.agent.targets import TargetRule, choose_target
from dqn.agent.values import Values
from dqn.batch import Batch
from dqn.errors import BadInput
from dqn.settings import Agent


class Learner:
    def __init__(self, online: QNetwork, settings: Agent, rule: TargetRule | None = None) -> None:
        self.online = online
        self.target = copy.deepcopy(online) if settings.target_sync else online
        self._rule = rule or choose_target(settings)
        # Such targets stay the same until the next sync, so one pass can serve several updates.
        self._targets_keep = settings.target_sync and not (
            rule or settings.double or settings.noisy or settings.normalize_targets
        )
        self._grad_clip = settings.grad_clip
        parameters = {name: p for name, p in online.named_parameters() if p.requires_grad}
        self._parameters: list[Tensor] = list(parameters.values())
        optimizer = OPTIMIZERS[settings.optimizer]
        self.optimizer = optimizer(dict(parameters), settings.lr, settings.optimizer_eps)
        device = self.optimizer.lr.device
        # Sums over recent updates, read only when a line is logged.
        self._sums = torch.zeros(5, dtype=torch.float64, device=device)
        self._summed = torch.zeros((), dtype=torch.int64, device=device)
        self._grad_norm = torch.zeros((), device=device)  # the latest, before clipping
        self.finite_updates = torch.zeros((), dtype=torch.int64, device=device)

    def update(self, batch: Batch, parts: int = 1) -> Tensor:
        """One gradient step on each of the batch's equal parts, in turn.

        Returns each transition's error, `[batch]`, for the priorities.
        """
        if parts > 1 and not self._targets_keep:
            return torch.cat([self.update(part) for part in batch.chunk(parts)])
        online = self.online
        with torch.no_grad():
            target = self._rule(batch, online, self.target)
            if online.normalizer is not None:
                online.normalizer.observe(target.atoms, online.output_layers())

        share = batch.weight * (parts / len(batch.weight))  # of each loss in its part's mean
        columns = (batch.observation, batch.action, target, share)
        is_last = [False] * (parts - 1) + [True]
        steps = list(map(self._step, *(column.chunk(parts) for column in columns), is_last))

        with torch.no_grad():
            loss, q = map(torch.cat, zip(*steps, strict=True))
            td_error = (target.q - q).abs()
            self._tally(loss, q, target.q, td_error, parts)
            return online.head.error(loss, td_error)

    def _step(
        self, observation: Tensor, action: Tensor, target: Values, share: Tensor, is_last: bool
    ) -> tuple[Tensor, Tensor]:
        """Move Q(s, a) towards the target. Returns the losses and Q(s, a), from before."""
        online, normalizer = self.online, self.online.normalizer
        prediction = online.learning_pass(observation).at(action)
        if normalizer is None:
            loss = online.head.loss(prediction, target)
        else:
            loss = online.head.loss(normalizer.normalize(prediction), normalizer.normalize(target))
        if loss.shape != share.shape:
            raise BadInput(
                f"agent.loss should give one loss for each of the {len(share)} "
                f"transitions, and gave the shape {list(loss.shape)}."
            )
        gradients = torch.autograd.grad(loss, self._parameters, share, materialize_grads=True)
        with torch.no_grad():
            self._descend(list(map(_laid_out_like, self._parameters, gradients)), is_last)
            return loss, prediction.q

    def _descend(self, gradients: list[Tensor], is_last: bool) -> None:
        clip = self._grad_clip
        if is_last or clip is not None:  # the log shows only the last
            self._grad_norm.copy_(norm(gradients))
        divisor = None if clip is None else (self._grad_norm / clip).clamp_(min=1)
        self.optimizer.step(gradients, divisor)

    def _tally(self, loss: Tensor, q: Tensor, target: Tensor, td_error: Tensor, parts: int) -> None:
        means = torch.stack([loss, q, target, target * target, td_error]).mean(1)
        self._sums.add_(means, alpha=parts)
        self._summed += parts
        self.finite_updates.add_(self._sums[0] < torch.inf, alpha=parts)  # false for NaN too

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
        metrics = {
            "train/loss": loss,
            "train/q_mean": q,
            "diagnostics/target_mean": target,
            "diagnostics/target_std": max(target_square - target * target, 0) ** 0.5,
            "diagnostics/td_error": td_error,
            "diagnostics/grad_norm": float(self._grad_norm),
        }
        self._sums.zero_()
        self._summed.zero_()
        return metrics

    def tensors(self) -> dict[str, Tensor]:
        """The whole state, live: writing into these restores it."""
        parts = {
            "online": self.online.state_dict(),
            "target": self.target.state_dict() if self.target is not self.online else {},
            "optimizer": self.optimizer.tensors(),
            "metrics": {
                "sums": self._sums,
                "grad_norm": self._grad_norm,
                "summed": self._summed,
                "finite": self.finite_updates,
            },
        }
        return {f"{part}.{name}": t for part, named in parts.items() for name, t in named.items()}


def _laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    """The optimiser walks through both in the order of memory."""
    if gradient.stride() == parameter.stride():
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
