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
from dqn.batch import Batch
from dqn.networks.layers import Dense
from dqn.settings import Agent
from dqn.speed.shortcut import BFLOAT16_TOLERANCE, TOLERANCE, LayerShortcut

FEWEST_ACTIONS = 256


def applies(settings: Agent, network: QNetwork) -> bool:
    is_separable = type(network.output) is Dense and not settings.dueling and settings.head != "iqn"
    return is_separable and network.layout.actions >= FEWEST_ACTIONS


class TakenActions(LayerShortcut):
    """Wraps the learner's `update`, and within that the online network's `values`."""

    def __init__(self, learner: Learner) -> None:
        tolerance = BFLOAT16_TOLERANCE if learner.online.uses_bfloat16 else TOLERANCE
        super().__init__("outputs for the taken actions", tolerance)
        self._network, self._update = learner.online, learner.update

    def update(self, batch: Batch, target: Values | None = None) -> Result:
        with _wrapped(self._network, "values", self._values, batch.action):
            return self._update(batch, target)

    def _values(
        self, plain: Callable[..., Values], action: Tensor, features: Tensor, *more: Any
    ) -> Values:
        def alone(features: Tensor) -> Values:
            with _wrapped(self._network, "outputs", self._outputs, action):
                return plain(features).at(torch.zeros_like(action))

        passes = lambda x: alone(x).q, lambda x: plain(x).at(action).q
        is_prediction = self._network.training and len(features) == len(action)
        if is_prediction and self.holds_for(self._network.output, *passes, features):
            return _Deferred(action, alone(features), partial(plain, features, *more))
        return plain(features, *more)

    def _outputs(self, plain: object, action: Tensor, hidden: Tensor, noise: bool) -> Tensor:
        """`[batch, 1, outputs]`."""
        layer, shape = self._network.output, (self._network.layout.actions, -1)
        weight = layer.weight.unflatten(0, shape).index_select(0, action)
        bias = layer.bias.unflatten(0, shape).index_select(0, action)
        return ((weight * hidden[:, None]).sum(2) + bias)[:, None]


class _Deferred(Values):
    """The values of all actions, which are computed only if more than the taken one's are read."""

    def __init__(self, action: Tensor, taken: Values, compute: Callable[[], Values]) -> None:
        self._action, self._taken, self._compute = action, taken, compute

    def at(self, action: Tensor) -> Values:
        return self._taken if action is self._action else super().at(action)

    def __getattr__(self, name: str) -> Any:
        if name not in Values.__slots__:
            raise AttributeError(name)
        values = self._compute()
        for field in Values.__slots__:
            setattr(self, field, getattr(values, field))
        return getattr(values, name)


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
