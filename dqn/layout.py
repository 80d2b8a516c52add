"""What networks and replay need to know about an environment."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

MASK = "action_mask"
WHOLE = "observation"  # the name of a part that is all there is


@dataclass(frozen=True)
class Part:
    """One array of an encoded observation.

    An image is `[channels, height, width]`, a vector `[size]`, a state `[1]`: its index, and a
    mask `[actions]`. Stacked states count from 1, so that 0 can stand for none.
    """

    kind: Literal["image", "vector", "state", "mask"]
    shape: tuple[int, ...]
    dtype: str
    stack: int = 1  # the first axis holds this many consecutive frames, oldest first
    scale: float = 1.0  # brings pixels into [0, 1]
    states: int = 0

    @property
    def input_shape(self) -> tuple[int, ...]:
        """As the torso gets it."""
        return (self.states * self.stack,) if self.kind == "state" else self.shape

    @property
    def numbers(self) -> int:
        return math.prod(self.input_shape)

    @cached_property
    def frame_shape(self) -> tuple[int, ...]:
        return (self.shape[0] // self.stack, *self.shape[1:])

    def newest_frame(self, batch: np.ndarray) -> np.ndarray:
        return batch[:, -self.frame_shape[0] :]


@dataclass(frozen=True)
class Layout:
    """The named parts of an encoded observation, and the number of actions.

    With one part, a batch of observations is a plain array or tensor. With several, it is a NumPy
    array with a field for each, or a dict of tensors.
    """

    parts: dict[str, Part]
    actions: int

    @classmethod
    def single(cls, part: Part, actions: int) -> "Layout":
        return cls({WHOLE: part}, actions)

    @cached_property
    def masked(self) -> bool:
        return MASK in self.parts and self.parts[MASK].kind == "mask"

    @cached_property
    def inputs(self) -> dict[str, Part]:
        """The parts that the network reads."""
        return {name: part for name, part in self.parts.items() if part.kind != "mask"}

    @property
    def main(self) -> Part:
        """The largest image or, without one, the only input."""
        return max(self.inputs.values(), key=lambda part: (part.kind == "image", part.numbers))

    @property
    def numbers(self) -> int:
        return sum(part.numbers for part in self.inputs.values())

    @cached_property
    def stack(self) -> int:
        return self.main.stack

    def stacked(self, frames: int) -> "Layout":
        inputs = {
            name: replace(part, shape=(frames * part.shape[0], *part.shape[1:]), stack=frames)
            for name, part in self.inputs.items()
        }
        return Layout(self.parts | inputs, self.actions)

    @cached_property
    def _row(self) -> np.dtype:
        fields = [(name, part.dtype, part.shape) for name, part in self.parts.items()]
        return np.dtype(fields, align=True) if fields[1:] else np.dtype(fields[0][1:])

    def zeros(self, count: int) -> np.ndarray:
        return np.zeros(count, self._row)

    def named(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        """Views of a batch's parts."""
        return {name: batch[name] if batch.dtype.names else batch for name in self.parts}

    def mask_of(self, batch: np.ndarray) -> np.ndarray | None:
        return batch[MASK] if self.masked else None
