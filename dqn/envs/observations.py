"""Turning any supported observation into one array: an image, a vector or a state's index."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from PIL import Image

from dqn.errors import BadInput
from dqn.layout import Layout

SMALLEST_PICTURE = 8  # a narrower matrix of bytes is more likely a board than a picture


class Encoder(NamedTuple):
    layout: Layout
    encode: Callable[[Any], Any]


def make_encoder(space: Space, actions: int, max_image_side: int) -> Encoder:
    if isinstance(space, spaces.Discrete):
        layout = Layout("state", (1,), "int64", actions, states=int(space.n))
        return Encoder(layout, lambda state: state_index(space, state))
    if _is_image(space):
        return _image_encoder(space, actions, max_image_side)
    if _holds_picture(space):
        raise BadInput(
            f"The observation {space} holds an image among other parts, and flattening would "
            "destroy it. Wrap the environment to return the image alone, for example with "
            "gymnasium.wrappers.TransformObservation."
        )
    layout = Layout("vector", (spaces.flatdim(space),), "float32", actions)
    if not isinstance(space, spaces.Box):
        return Encoder(layout, lambda observation: spaces.flatten(space, observation))
    if space.dtype == np.uint8:
        return Encoder(layout, lambda observation: np.ravel(observation) * _scale(space))
    return Encoder(layout, np.ravel)


def state_index(space: spaces.Discrete, state: Any) -> int:
    index = int(state) - int(space.start)
    if not 0 <= index < space.n:
        raise BadInput(f"The observation {state} is outside its space, {space}.")
    return index


def _is_image(space: Space) -> bool:
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        return False
    if len(space.shape) == 2:
        return space.dtype == np.uint8 and min(space.shape) >= SMALLEST_PICTURE
    return len(space.shape) in (3, 4)


def _holds_picture(space: Space) -> bool:
    if isinstance(space, spaces.Dict):
        return any(map(_holds_picture, space.values()))
    if isinstance(space, spaces.Tuple):
        return any(map(_holds_picture, space))
    return _is_image(space)


def _scale(space: Space) -> float:
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8
    return 1 / max(int(space.high.max()), 1) if is_bytes else 1.0  # type: ignore[attr-defined]


def _image_encoder(space: Space, actions: int, max_side: int) -> Encoder:
    shape = space.shape or ()
    channels_last = len(shape) > 2 and shape[-1] <= shape[-3]
    height, width = shape[-3:-1] if channels_last else shape[-2:]
    factor = math.ceil(max(height, width) / max_side)
    dtype = "uint8" if space.dtype in (np.uint8, np.bool_) else "float32"

    def encode(observation: Any) -> np.ndarray:
        image = np.asarray(observation, dtype)
        if channels_last:
            image = np.moveaxis(image, -1, -3)
        planes = image.reshape(-1, height, width)
        if factor == 1:
            return planes
        return np.stack([np.asarray(Image.fromarray(plane).reduce(factor)) for plane in planes])

    encoded = encode(np.zeros(shape, dtype)).shape
    return Encoder(Layout("image", encoded, dtype, actions, scale=_scale(space)), encode)
