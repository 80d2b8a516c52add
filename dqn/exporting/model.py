"""What an exported model takes and gives: named arrays, each with the batch as its first axis."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from dqn.envs.spaces import Path, leaves, name_of
from dqn.layout import MASK, WHOLE
from dqn.training.environments import encoder_for
from dqn.training.policy import Policy

OUTPUTS = ("q_values", "action")
EXAMPLES = 2  # the tracer takes a size of 1 for a constant


class Model(nn.Module):
    actions: Tensor  # each in the environment's own form

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy.module
        encoder = encoder_for(policy.config, policy.interface)
        decoded = map(encoder.actions.decode, range(encoder.actions.count))
        self.register_buffer("actions", torch.tensor(np.array(list(decoded))))
        self._paths = {_input_name(path, policy.observation_space): path for path in encoder.used}
        stack = (encoder.layout.stack,) if encoder.layout.stack > 1 else ()
        self.examples = {
            name: _example(encoder.used[path], stack) for name, path in self._paths.items()
        }
        if policy.interface.mask:
            self.examples[MASK] = _example(_mask_space(policy, encoder.actions.count))
        self.requires_grad_(False).eval()

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        observation = _nested({path: inputs[name] for name, path in self._paths.items()})
        q = self.policy(observation, inputs.get(MASK))
        return dict(zip(OUTPUTS, (q, self.actions[q.argmax(1)]), strict=True))


def _input_name(path: Path, whole: Space) -> str:
    """A Dict's own key, unless the model needs that name for something else."""
    is_free = isinstance(whole, spaces.Dict) and name_of(path) not in (*OUTPUTS, MASK)
    return name_of(path if is_free else (WHOLE, *path))


def _mask_space(policy: Policy, actions: int) -> Space:
    """The observation's own where it has one, so that an observation can be passed as it is."""
    own = dict(leaves(policy.observation_space)) if policy.interface.mask == "observation" else {}
    boolean: Any = np.bool_  # which Box takes, though its annotation does not say so
    return own.get((MASK,), spaces.Box(0, 1, (actions,), boolean))


def _example(space: Space, stack: tuple[int, ...] = ()) -> Tensor:
    """Only its shape and type matter: tracing computes no values."""
    return torch.from_numpy(np.zeros((EXAMPLES, *stack, *(space.shape or ())), space.dtype))


def _nested(parts: dict[Path, Tensor]) -> Any:
    """`{("a", 0): x}` → `{"a": {0: x}}`, which is indexed as the observation is."""
    if () in parts:
        return parts[()]
    keys = dict.fromkeys(path[0] for path in parts)
    return {key: _nested({p[1:]: x for p, x in parts.items() if p[0] == key}) for key in keys}
