"""Choosing actions while training."""

import numpy as np
import torch
from torch import Tensor

from dqn.agent.exploration import Choice, Exploration
from dqn.agent.network import QNetwork
from dqn.batch import Observation
from dqn.device import upload_observation


class Actor:
    def __init__(self, network: QNetwork, rule: Exploration, rng: np.random.Generator) -> None:
        self.network, self.rule, self.rng = network, rule, rng
        self._device = network.hidden.weight.device

    def choice(self, observation: np.ndarray, step: int, epsilon: float) -> Choice:
        """What `rule` chooses from."""
        layout = self.network.layout
        mask = layout.mask_of(observation)
        return Choice(observation, layout.actions, step, epsilon, self.rng, self.q_values, mask)

    def q_values(self, observation: np.ndarray) -> np.ndarray:
        return self.forward(upload_observation(observation, self._device)).cpu().numpy().copy()

    @torch.no_grad()
    def forward(self, observation: Observation) -> Tensor:
        """With the network's noise, if it has any."""
        return self.network(observation).q
