"""What all shortcuts share: a check against the plain path, and a way to step aside."""

import logging

import torch
from torch import Tensor

logger = logging.getLogger(__name__)


class Shortcut:
    """Wraps one method of the plain path, and is put in its place."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.active = True
        self.checked = False

    def check_again(self) -> None:
        """At the next call. A check on made-up data proves little."""
        self.checked = False

    def step_aside(self, reason: str = "its result differs from the plain code's") -> None:
        self.active = False
        logger.warning("Not using %s: %s. The plain code runs instead.", self.name, reason)


def agree(found: Tensor, wanted: Tensor, tolerance: float) -> bool:
    """To within a share of the whole tensor's size, since a single number may be near 0."""
    if found.shape != wanted.shape:
        return False
    found, wanted = (tensor.double().nan_to_num(0, 0, 0) for tensor in (found, wanted))
    return bool(torch.dist(found, wanted) <= tolerance * wanted.norm())
