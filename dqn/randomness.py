"""The global generators of Python and NumPy. Only users' own code draws from them."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

# ruff: noqa: NPY002


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)


def global_state() -> dict[str, Any]:
    version, words, gauss = random.getstate()
    return {"python": [version, np.array(words), gauss], "numpy": np.random.get_state()}


def set_global_state(state: dict[str, Any]) -> None:
    version, words, gauss = state["python"]
    random.setstate((version, tuple(words.tolist()), gauss))
    np.random.set_state(tuple(state["numpy"]))


@contextmanager
def aside(seed: int) -> Iterator[None]:
    """A block with global streams of its own, so that it cannot change the training around it."""
    state, torch = global_state(), sys.modules.get("torch")
    with torch.random.fork_rng(devices=[]) if torch else nullcontext():
        seed_globals(seed)
        if torch:
            torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            set_global_state(state)
