"""Numbering an environment's actions from 0. A compound action is one of all combinations."""

import math
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from dqn.errors import BadInput

MOST_COMBINATIONS = 10_000


class Actions:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.is_compound = not isinstance(space, spaces.Discrete)
        if isinstance(space, spaces.Discrete):
            self.sizes, self._first = [int(space.n)], int(space.start)
        elif isinstance(space, spaces.MultiDiscrete):
            self.sizes, self._starts = space.nvec.ravel().tolist(), space.start
        elif isinstance(space, spaces.MultiBinary):
            self.sizes, self._starts = [2] * math.prod(space.shape), np.zeros(space.shape, np.int8)
        else:
            kind = "continuous" if isinstance(space, spaces.Box) else "not supported"
            raise BadInput(
                f"The actions {space} are {kind}. Value-based agents need an action_space that is "
                "Discrete, MultiDiscrete or MultiBinary."
            )
        self.count = math.prod(self.sizes)
        if self.is_compound and self.count > MOST_COMBINATIONS:
            raise BadInput(
                f"The actions {space} make 10^{math.log10(self.count):.1f} combinations, past the "
                f"limit of {MOST_COMBINATIONS:,}. Each needs a Q-value: offer fewer, or take one "
                "choice at each step."
            )

    def decode(self, index: int) -> Any:
        """The action as the environment takes it. The last choice varies fastest."""
        if not self.is_compound:
            return index + self._first
        choices = np.reshape(np.unravel_index(index, self.sizes), self._starts.shape)
        return (choices + self._starts).astype(self.space.dtype)

    def combine_masks(self, mask: Any) -> Any:
        """A mask of the combinations, from one that may list each choice's options in turn."""
        sizes = self.sizes
        if len(sizes) == 1 or (isinstance(mask, np.ndarray) and mask.shape == tuple(sizes)):
            return mask
        pieces = [np.ravel(piece) for piece in mask]
        if list(map(len, pieces)) != sizes:
            flat = np.concatenate(pieces)
            if len(flat) != sum(sizes):
                return flat
            if len(flat) == self.count:
                raise BadInput(
                    f"A mask of {len(flat)} values may be of the combinations, or of each choice's "
                    f"options in turn. Give an array of the shape {tuple(sizes)} for the first, or "
                    "a tuple with a mask for each choice."
                )
            pieces = np.split(flat, np.cumsum(sizes)[:-1])
        return reduce(np.multiply.outer, pieces).ravel()
