"""From Gymnasium's observations to the rows of a table."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

MAX_ENTRIES = 50_000_000  # states × actions: 400 MB for one table of values


def check_table_size(states: int, actions: int) -> None:
    if states * actions > MAX_ENTRIES:
        raise ValueError(
            f"A table of {states:,} states × {actions:,} actions is past the limit of "
            f"{MAX_ENTRIES:,} entries."
        )


def _digits(space: spaces.Space) -> list[range]:
    """The range of each whole number that makes up an observation."""
    if isinstance(space, spaces.Discrete):
        return [range(int(space.start), int(space.start) + int(space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        pairs = zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True)
        return [range(start, start + n) for start, n in pairs]
    if isinstance(space, spaces.Tuple):
        return [digit for part in space.spaces for digit in _digits(part)]
    shape = f" of shape {space.shape}" if space.shape else ""
    raise ValueError(
        "A table needs Discrete, MultiDiscrete or Tuple observations, but these hold "
        f"a {type(space).__name__}{shape}; pixels and vectors need a deep agent."
    )


def _flatten(observation: Any) -> list[Any]:
    if isinstance(observation, np.ndarray):
        return observation.ravel().tolist()
    if isinstance(observation, tuple | list):
        return [number for part in observation for number in _flatten(part)]
    return [observation]


class StateIndexer:
    """Numbers the observations of a Discrete, MultiDiscrete or Tuple space from 0 to size − 1."""

    def __init__(self, space: spaces.Space, actions: int = 1) -> None:
        self.space = space
        self._digits = _digits(space)
        self.size = math.prod(digit.stop - digit.start for digit in self._digits)
        check_table_size(self.size, actions)

    def __call__(self, observation: Any) -> int:
        index = 0
        try:
            for digit, number in zip(self._digits, _flatten(observation), strict=True):
                # `index` is a subtraction for an int, but a search for any other type.
                whole = int(number) if number == int(number) else None
                index = index * len(digit) + digit.index(whole)  # type: ignore[arg-type]
        except (ValueError, TypeError, OverflowError):
            raise ValueError(f"The observation {observation!r} is not in {self.space}.") from None
        return index

    def batch(self, observations: Iterable[Any]) -> NDArray[np.int64]:
        """The rows of several observations, [batch]."""
        return np.array([self(observation) for observation in observations], dtype=np.int64)
