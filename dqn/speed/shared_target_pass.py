"""One pass of the target network for all the updates of a group.

Between two syncs the target network does not change, and one large batch is faster than several
small ones. The target rule itself still runs for each update, whatever it computes.
"""

import torch
from torch import Tensor

from dqn.agent.replay_agent import ReplayAgent
from dqn.agent.values import Values
from dqn.batch import Batch, Observation, chunk, tensors_in
from dqn.device import random_state, set_random_state
from dqn.speed.shortcut import BFLOAT16_TOLERANCE, TOLERANCE, Shortcut, agree


def applies(agent: ReplayAgent) -> bool:
    """Where the target network stays still, and gives the same values each time."""
    settings = agent.settings
    is_frozen = settings.target_sync > 0 and settings.tau is None
    is_random = settings.noisy or settings.head == "iqn" or settings.augment
    return agent.largest_group > 1 and is_frozen and not is_random


class SharedTargetPass(Shortcut):
    """Wraps the agent's `update_in_turn`, and the target network's `forward`."""

    def __init__(self, agent: ReplayAgent) -> None:
        super().__init__("a shared target pass")
        self._network, self._device = agent.learner.target, agent.device
        self._update_in_turn, self._forward = agent.update_in_turn, self._network.forward
        rounds_coarsely = self._network.uses_bfloat16 or agent.device.type == "cuda"
        self._tolerance = BFLOAT16_TOLERANCE if rounds_coarsely else TOLERANCE
        self._count = 0
        self._columns: dict[object, Observation] = {}  # by the place of each batch's part of them
        self._values: dict[object, Values] = {}  # likewise
        self._weights: list[Tensor] = []  # before the group that is being checked

    def update_in_turn(self, batches: Batch, count: int) -> Tensor:
        if count == 1 or not self.active:
            return self._update_in_turn(batches, count)
        self._count = count
        for column in (batches.observation, batches.next_observation):
            self._columns |= {_place(part): column for part in chunk(column, count)}
        if not self.checked:
            self._weights = [tensor.clone() for tensor in self._network.state_dict().values()]
        try:
            return self._update_in_turn(batches, count)
        finally:
            self._columns, self._values, self._weights, self.checked = {}, {}, [], True

    def forward(self, observation: Observation, deterministic: bool = False) -> Values:
        column = self._columns.get(place := _place(observation))
        if deterministic or not self.active or column is None:
            return self._forward(observation, deterministic)
        rng = None if self.checked else random_state(self._device)
        if place not in self._values:
            places = map(_place, chunk(column, self._count))
            self._values |= zip(places, self._forward(column).chunk(self._count), strict=True)
        if rng is not None and not self._is_right(observation, rng):
            self.step_aside()
            set_random_state(rng, self._device)
            return self._forward(observation)
        return self._values[place]

    def _is_right(self, observation: Observation, rng: Tensor) -> bool:
        shared, plain = self._values[_place(observation)], self._forward(observation)
        return (
            agree(shared.probs * shared.atoms, plain.probs * plain.atoms, self._tolerance)
            and all(map(torch.equal, self._weights, self._network.state_dict().values()))
            and rng.equal(random_state(self._device))
        )


def _place(observation: Observation) -> object:
    """Equal for two views of the same memory."""
    return tuple((t.data_ptr(), t.shape, t.stride()) for t in tensors_in(observation))
