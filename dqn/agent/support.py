"""C51's automatic support, which follows the returns seen."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn.agent.learner import Learner
from dqn.agent.network import QNetwork
from dqn.networks.heads import Categorical

HEADROOM = 2  # a support that was too narrow grows to this multiple of the largest return
OUTSIDE_LOGIT = -8.0  # new atoms beyond the old support start with next to no probability


class AutomaticSupport:
    """The returns come from rewards alone. Targets would let a wider support widen itself."""

    def __init__(self, learner: Learner, gamma: float, envs: int) -> None:
        self._networks = learner.networks
        self._gamma = min(gamma, 0.999)
        # Discounted from the newest reward backwards, which is as large as a return and known now.
        self._returns = np.zeros(envs)
        self._largest = 0.0
        self._bound = 0.0  # the top atom, kept here so that the host never waits to read it

    def fit(self, rewards: Tensor) -> None:
        """Cover the returns that rewards like the warm-up's can add up to.

        The largest reward at every step is the bound. Where large rewards are rare that wastes
        nearly all atoms, so it is lowered to four times the usual reward at every step.
        """
        horizon = 1 / (1 - self._gamma)
        largest, usual = float(rewards.abs().max()), float(rewards.abs().mean())
        bound = min(1.2 * largest * horizon, max(2 * largest, 4 * usual * horizon))
        if bound > 0:
            for network in self._networks:
                _head(network).set_bound(max(bound, self._largest))
        self._read_bound()

    def inherit(self) -> None:
        """The support came with the weights, and is all that is known of the returns."""
        self._read_bound()
        self._largest = max(self._largest, self._bound)

    def _read_bound(self) -> None:
        self._bound = float(_head(self._networks[0]).support[-1])

    def observe(self, reward: np.ndarray, terminal: np.ndarray, adapt: bool) -> None:
        self._returns = self._gamma * self._returns + reward
        before, self._largest = self._largest, max(self._largest, np.abs(self._returns).max())
        self._returns[terminal] = 0
        if adapt and self._largest > before:
            is_first_reward = before == 0  # until then, the support was a guess
            if is_first_reward or self._largest > self._bound:
                self._bound = float(np.float32(HEADROOM * self._largest))
                for network in self._networks:
                    move_support(network, self._bound)

    def state_dict(self) -> dict[str, Any]:
        return {"returns": self._returns.copy(), "largest": float(self._largest)}

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        if state is None:  # an older run's
            self.inherit()
        else:
            self._read_bound()
            self._returns, self._largest = state["returns"].copy(), state["largest"]


def _head(network: QNetwork) -> Categorical:
    assert isinstance(network.head, Categorical)
    return network.head


@torch.no_grad()
def move_support(network: QNetwork, bound: float) -> None:
    """Put the atoms on ±bound, and keep the predicted distributions as well as they allow.

    Each new atom takes the logit that the old ones give at its place, by linear interpolation.
    """
    head = _head(network)
    old, atoms = head.support.clone(), head.outputs
    head.set_bound(bound)
    place = (head.support - old[0]) / (old[1] - old[0])
    nearest = place.clamp(0, atoms - 1)
    mixing = (1 - (nearest[:, None] - torch.arange(atoms, device=old.device)).abs()).clamp(min=0)
    outside = (place - nearest).abs() > (place[1] - place[0]) / 2
    for layer in network.output_layers():  # dueling's advantages lose their offset to the mean
        for parameter in layer.parameters():
            by_atom = parameter.view(len(parameter) // atoms, atoms, -1)
            by_atom.copy_(mixing @ by_atom)
        layer.bias.view(-1, atoms).add_(outside * OUTSIDE_LOGIT)
