"""What a network does on a fixed set of states."""

import torch
from torch import Tensor, nn

from dqn.agent.network import QNetwork

DORMANT = 0.025  # share of its layer's mean activation under which a unit counts as dormant


@torch.no_grad()
def diagnose(network: QNetwork, states: Tensor) -> dict[str, float]:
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
        "action_gap": (best[:, 0] - best[:, -1]).mean(),
        "dormant_units": torch.cat(dormant).float().mean(),
    }
    if (log_probs := values.max().log_probs) is not None:
        found["edge_mass"] = (log_probs[:, 0].exp() + log_probs[:, -1].exp()).mean()
    return {f"diagnostics/{name}": float(value) for name, value in found.items()}
