"""What networks and replay need to know about an environment."""

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Layout:
    """The form of an encoded observation, and the number of actions.

    An image is `[channels, height, width]`, a vector `[size]`, and a state `[1]`: its index.
    """

    kind: Literal["image", "vector", "state"]
    shape: tuple[int, ...]
    dtype: str
    actions: int
    stack: int = 1  # channels are this many consecutive frames, oldest first
    scale: float = 1.0  # brings pixels into [0, 1]
    states: int = 0

    @property
    def numbers(self) -> int:
        """In the network's input."""
        return self.states or math.prod(self.shape)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return (self.shape[0] // self.stack, *self.shape[1:])
