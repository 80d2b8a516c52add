"""Keeping the latest frames of each environment together, oldest first."""

import numpy as np

from dqn.layout import Layout


def push(layout: Layout, stacks: np.ndarray | None, frames: np.ndarray) -> np.ndarray:
    """New stacks that end in `frames`. Without earlier ones, the older frames are zeros."""
    pushed = layout.zeros(len(frames))
    for name, part in layout.parts.items():
        new, size = layout.named(pushed)[name], part.frame_shape[0]
        new[:, -size:] = layout.named(frames)[name]
        if stacks is not None:
            new[:, :-size] = layout.named(stacks)[name][:, size:]
    return pushed
