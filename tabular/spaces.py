"""From Gymnasium's observations to the rows of a table."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tabular import masks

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
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * int(np.prod(space.shape))
    if isinstance(space, spaces.Box) and space.low.dtype.kind in "iub":
        bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
        return [range(low, high + 1) for low, high in bounds]
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return [digit for part in _parts(space).values() for digit in _digits(part)]
    raise ValueError(
        "A table needs observations made of whole numbers, but these hold "
        f"a {_name(space)}; pixels and vectors need a deep agent."
    )


def _name(space: spaces.Space) -> str:
    return type(space).__name__ + (f" of shape {space.shape}" if space.shape else "")


def _parts(space: spaces.Space) -> dict[Any, spaces.Space]:
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {}


def _flattener(space: spaces.Space) -> Callable[[Any], list[Any]]:
    """A function that lists an observation's numbers. Those of a Dict go in its space's order."""
    parts = {key: _flattener(part) for key, part in _parts(space).items()}
    if not isinstance(space, spaces.Dict) and set(parts.values()) <= {_flatten}:
        return _flatten
    return lambda whole: [
        number for key, flatten in parts.items() for number in flatten(whole[key])
    ]


def _flatten(observation: Any) -> list[Any]:
    if isinstance(observation, np.ndarray):
        return observation.ravel().tolist()
    if isinstance(observation, tuple | list):
        return [number for part in observation for number in _flatten(part)]
    return [observation]


class StateIndexer:
    """Numbers the observations of a finite space from 0 to size − 1.

    If the agent is `masked`, a Dict's `action_mask` is its mask and no part of the state.
    """

    def __init__(self, space: spaces.Space, actions: int = 1, masked: bool = False) -> None:
        self.space = space
        if masked and masks.in_observation(space):
            space = spaces.Dict([item for item in _parts(space).items() if item[0] != masks.KEY])
        self._digits, self._flatten, self.size = _digits(space), _flattener(space), 1
        for digit in self._digits:
            self.size *= digit.stop - digit.start
            if self.size > MAX_ENTRIES:  # an image's full count has too many digits to print
                raise ValueError(
                    f"A table for a {_name(space)} is past the limit of {MAX_ENTRIES:,} entries; "
                    "so many observations need a deep agent."
                )
        check_table_size(self.size, actions)

    def __call__(self, observation: Any) -> int:
        index = 0
        try:
            for digit, number in zip(self._digits, self._flatten(observation), strict=True):
                # `index` is a subtraction for an int, but a search for any other type.
                whole = int(number) if number == int(number) else None
                index = index * len(digit) + digit.index(whole)  # type: ignore[arg-type]
        except (ValueError, TypeError, LookupError, OverflowError):
            raise ValueError(f"The observation {observation!r} is not in {self.space}.") from None
        return index

    def batch(self, observations: Iterable[Any]) -> NDArray[np.int64]:
        """The rows of several observations, [batch]."""
        return np.array([self(observation) for observation in observations], dtype=np.int64)
