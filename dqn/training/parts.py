"""Building an agent's parts, and checking what users' own ones return."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dqn import object_state
from dqn.agent.exploration import Choice, Exploration
from dqn.agent.learner import Update
from dqn.agent.losses import Loss
from dqn.agent.network import QNetwork
from dqn.agent.targets import QFunction, TargetRule, in_units_of
from dqn.agent.values import Values
from dqn.batch import Batch
from dqn.config.parts import find_part, make_part, own_parts
from dqn.config.user_code import UserCode
from dqn.errors import BadInput
from dqn.settings import Agent


class Parts:
    def __init__(self, settings: Agent, code: UserCode, network: QNetwork) -> None:
        layout, device = network.layout, network.hidden.weight.device
        sizes = {
            "shape": layout.main.shape,
            "actions": layout.actions,
            "features": network.feature_count,
        }
        names = ("loss", "target", "auxiliary", "exploration")
        made = {part: make_part(part, settings, code, sizes) for part in names}
        self.own = own_parts(settings)
        self.opaque = [
            part
            for part in self.own
            if not getattr(find_part(part, settings, code), "capturable", False)
        ]
        # All that may have a state: users' parts, and any built-in rule that is an object.
        self._objects = {
            part: thing
            for part, thing in made.items()
            if part in self.own or hasattr(thing, "state_dict")
        }
        for part in [part for part in names if part in self.own]:
            thing = made[part]
            if isinstance(thing, nn.Module):
                if any(map(nn.parameter.is_lazy, thing.parameters())):
                    raise BadInput(
                        f"agent.{part} has a lazy layer, whose weights would come too late for the "
                        "optimiser. Give the class an argument named features, and use that size."
                    )
                thing.to("cpu" if part == "exploration" else device)  # a rule acts on arrays
            made[part] = _CHECKED[part](thing)
        self.loss, self.target, self.auxiliary, self.exploration = made.values()
        if settings.munchausen and settings.reward_unit != 1:
            self.target = partial(in_units_of, network.reward_unit, self.target)

    def state_dict(self) -> dict[str, Any]:
        return {part: object_state.snapshot(thing) for part, thing in self._objects.items()}

    def tensors(self) -> list[Tensor]:
        """Those that an update may change, live."""
        in_update = (thing for part, thing in self._objects.items() if part != "exploration")
        return [tensor for thing in in_update for tensor in object_state.tensors_of(thing)]

    def load_state_dict(self, state: dict[str, Any], undo: bool = False) -> None:
        for part, saved in state.items():
            try:
                object_state.restore(self._objects[part], saved, undo)
            except (RuntimeError, TypeError, KeyError, AttributeError) as error:
                cause = " ".join(str(error).split())
                raise BadInput(
                    f"The saved state of agent.{part} does not fit it: {cause}"
                ) from None


def _described(value: Any) -> str:
    if hasattr(value, "shape"):
        return f"a {type(value).__name__} of the shape {list(value.shape)}"
    return f"a {type(value).__name__}"


def _checked_loss(loss: Loss) -> Loss:
    def checked(q: Tensor, target: Tensor) -> Tensor:
        losses = loss(q, target)
        if not isinstance(losses, Tensor) or losses.shape != q.shape:
            raise BadInput(
                f"agent.loss should give one loss for each of the {len(q)} transitions, and gave "
                f"{_described(losses)}."
            )
        return losses

    return checked


def _checked_target(rule: Callable[..., Any]) -> TargetRule:
    def checked(batch: Batch, q_online: QFunction, q_target: QFunction) -> Values:
        target = rule(batch, q_online, q_target)
        given = target.q if isinstance(target, Values) else target
        if not isinstance(given, Tensor) or given.shape != batch.reward.shape:
            raise BadInput(
                f"agent.target should give one target for each of the {len(batch.reward)} "
                f"transitions, and gave {_described(given)}."
            )
        return target if isinstance(target, Values) else Values(given.float()[:, None])

    return checked


class _CheckedAuxiliary(nn.Module):
    """A module, so that the weights of a loss that is one are found and trained."""

    def __init__(self, loss: Callable[[Update], Any]) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, update: Update) -> Tensor:
        losses, wanted = self.loss(update), update.batch.reward.shape
        if not isinstance(losses, Tensor) or losses.shape not in (wanted, ()):
            raise BadInput(
                f"agent.auxiliary should give one loss for each of the {wanted[0]} transitions, or "
                f"their mean, and gave {_described(losses)}."
            )
        return losses


def _checked_exploration(rule: Exploration) -> Exploration:
    @torch.no_grad()
    def checked(choice: Choice) -> np.ndarray:
        actions, envs = np.asarray(rule(choice)), len(choice.observation)
        is_whole = actions.shape == (envs,) and actions.dtype.kind in "iu"
        if not is_whole or actions.min() < 0 or actions.max() >= choice.actions:
            raise BadInput(
                f"agent.exploration should give an integer from 0 to {choice.actions - 1} for each "
                f"of the {envs} environments, and gave {np.array2string(actions, threshold=16)}."
            )
        if choice.mask is not None and not choice.mask[range(envs), actions].all():
            raise BadInput("agent.exploration chose an action that choice.mask does not allow.")
        return actions.astype(np.int64)

    return checked


_CHECKED: dict[str, Callable[[Any], Any]] = {
    "loss": _checked_loss,
    "target": _checked_target,
    "auxiliary": _CheckedAuxiliary,
    "exploration": _checked_exploration,
}
