"""The numbers behind the training curves: of recent updates, and on a fixed set of states."""

import torch
from torch import Tensor, nn

from dqn.agent.learner import Result
from dqn.agent.network import QNetwork
from dqn.batch import Observation

DORMANT = 0.025  # share of its layer's mean activation under which a unit counts as dormant


class UpdateStatistics:
    """Sums that stay on the device, and are read only when a point is logged."""

    def __init__(self, device: torch.device, has_auxiliary: bool) -> None:
        self._has_auxiliary = has_auxiliary
        self._sums = torch.zeros(5 + has_auxiliary, dtype=torch.float64, device=device)
        self._summed = torch.zeros((), dtype=torch.int64, device=device)
        self._grad_norm = torch.zeros((), device=device)
        self.finite_updates = torch.zeros((), dtype=torch.int64, device=device)

    def add(self, result: Result, td_error: Tensor, grad_norm: Tensor, updates: int) -> None:
        rows = [result.total_loss, result.q, result.target, result.target**2, td_error]
        if self._has_auxiliary:
            rows.append(result.loss)
        self._sums.add_(torch.stack(rows).mean(1), alpha=updates)
        self._summed += updates
        self._grad_norm.copy_(grad_norm)
        self.finite_updates.add_(self._sums[0].abs() < torch.inf, alpha=updates)  # false for NaN

    def take(self) -> dict[str, float]:
        """Means over the updates since the last call."""
        count = int(self._summed)
        if not count:
            return {}
        loss, q, target, target_square, td_error, *td_loss = (self._sums / count).tolist()
        metrics = {
            "train/loss": loss,
            "train/q_mean": q,
            "diagnostics/target_mean": target,
            "diagnostics/target_std": max(target_square - target * target, 0) ** 0.5,
            "diagnostics/td_error": td_error,
            "diagnostics/grad_norm": float(self._grad_norm),
        }
        if td_loss:
            metrics |= {"train/loss": td_loss[0], "train/auxiliary_loss": loss - td_loss[0]}
        self._sums.zero_()
        self._summed.zero_()
        return metrics

    def tensors(self) -> dict[str, Tensor]:
        return {
            "sums": self._sums,
            "grad_norm": self._grad_norm,
            "summed": self._summed,
            "finite": self.finite_updates,
        }


@torch.no_grad()
def diagnose(network: QNetwork, states: Observation) -> dict[str, float]:
    dormant: list[Tensor] = []

    def count_dormant(module: nn.Module, inputs: object, output: Tensor) -> None:
        # Sokar et al. 2023. A unit is a channel of a convolution, or an output of a dense layer.
        units = output.movedim(1, -1) if output.ndim == 4 else output
        activity = units.flatten(0, -2).mean(0)
        dormant.append(activity <= DORMANT * activity.mean())

    relus = [module for module in network.modules() if isinstance(module, nn.ReLU)]
    hooks = [relu.register_forward_hook(count_dormant) for relu in relus]
    try:
        values = network(states, deterministic=True)
    finally:
        for hook in hooks:
            hook.remove()

    best = values.q.topk(min(2, network.layout.actions)).values
    found = {
        "fixed_states_q": best[:, 0].mean(),
        "action_gap": (best[:, 0] - best[:, -1]).nan_to_num(posinf=0).mean(),
    }
    if dormant:
        found["dormant_units"] = torch.cat(dormant).float().mean()
    if (log_probs := values.max().log_probs) is not None:
        found["edge_mass"] = (log_probs[:, 0].exp() + log_probs[:, -1].exp()).mean()
    return {f"diagnostics/{name}": float(value) for name, value in found.items()}
