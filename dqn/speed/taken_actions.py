"""Among hundreds of actions, an update's prediction needs only the one that was taken.

So the output layer multiplies each state by that action's weights alone, forwards and backwards.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dqn.agent.learner import Learner, Result
from dqn.agent.network import QNetwork
from dqn.agent.values import Values
from dqn.batch import Batch, Observation
from dqn.settings import Agent
from dqn.speed.shortcut import LayerShortcut

FEWEST_ACTIONS = 256


def applies(settings: Agent, network: QNetwork) -> bool:
    mixes_outputs = settings.dueling or settings.noisy or settings.head == "iqn"
    return network.layout.actions >= FEWEST_ACTIONS and not mixes_outputs


class TakenActions(LayerShortcut):
    """Wraps the learner's `update`, and within that the online network's learning pass."""

    def __init__(self, learner: Learner) -> None:
        super().__init__("outputs for the taken actions", tolerance=1e-4)
        self._learner, self._update = learner, learner.update

    def update(self, batch: Batch, target: Values | None = None) -> Result:
        if not self.active or self._learner.auxiliary is not None:  # which sees all actions
            return self._update(batch, target)
        with _wrapped(self._learner.online, "learning_pass", self._learning_pass, batch.action):
            return self._update(batch, target)

    def _learning_pass(
        self, plain: Callable[..., Any], action: Tensor, observation: Observation
    ) -> tuple[Values, Tensor]:
        with _wrapped(self._learner.online, "outputs", self._outputs, action):
            values, features = plain(observation)
        return _OneAction(values.atoms, values.log_probs, values.fractions), features

    def _outputs(
        self, plain: Callable[..., Tensor], action: Tensor, hidden: Tensor, noise: bool
    ) -> Tensor:
        """`[batch, 1, outputs]`."""
        layer, shape = self._learner.online.output, (self._learner.online.layout.actions, -1)

        def from_all(hidden: Tensor) -> Tensor:
            return plain(hidden, noise).take_along_dim(action[:, None, None], 1)

        def alone(hidden: Tensor) -> Tensor:
            weight, bias = (
                p.unflatten(0, shape).index_select(0, action) for p in layer.parameters()
            )
            return ((weight * hidden[:, None]).sum(2) + bias)[:, None]

        return self.checked_call(layer, alone, from_all, hidden)


class _OneAction(Values):
    def at(self, action: Tensor) -> Values:
        return super().at(torch.zeros_like(action))


@contextmanager
def _wrapped(
    owner: object, name: str, wrapper: Callable[..., Any], action: Tensor
) -> Iterator[None]:
    """For a moment, the method is `wrapper(method, action, ...)`."""
    earlier = vars(owner).get(name)
    setattr(owner, name, partial(wrapper, getattr(owner, name), action))
    try:
        yield
    finally:
        if earlier is None:
            delattr(owner, name)
        else:
            setattr(owner, name, earlier)
