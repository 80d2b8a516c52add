"""Turning an observation into named arrays: its images, one vector for the rest, and its mask."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from PIL import Image

from dqn.envs.actions import Actions
from dqn.envs.spaces import USABLE, Interface, Path, leaves, name_of, pick
from dqn.errors import BadInput, did_you_mean
from dqn.layout import MASK, WHOLE, Layout, Part
from tabular.spaces import StateIndexer

SMALLEST_PICTURE = 8  # a narrower matrix of bytes is more likely a board than a picture
VECTOR = "vector"

Encode = Callable[[Any], Any]


@dataclass(frozen=True)
class Options:
    """The keys of the configuration that say how to read an observation."""

    max_image_side: int = 160
    image_channels: str = "auto"
    keys: Sequence[str] | None = None
    frame_stack: int = 1
    tabular: bool = False


class Picture(NamedTuple):
    """How an image is laid out, and the whole factor by which it is shrunk."""

    channels_last: bool
    height: int
    width: int
    factor: int

    @classmethod
    def of(cls, space: Space, options: Options) -> "Picture":
        shape = space.shape or ()
        last = _has_channels_last(shape, options.image_channels)
        height, width = shape[-3:-1] if last else shape[-2:]
        return cls(last, height, width, math.ceil(max(height, width) / options.max_image_side))


class Encoder:
    """`dqn.training.module` does the same with tensors, so a change here needs one there."""

    def __init__(self, interface: Interface, options: Options) -> None:
        self.actions, self.options = Actions(interface.action), options
        every = dict(leaves(interface.observation))
        self.used = _choose(every, options.keys, interface.mask == "observation")
        self.sources = {WHOLE: list(self.used)}  # what each part is made from
        self.vector_scale = 1.0
        if options.tabular:
            encoders = {WHOLE: self._table_row()}
        elif len(self.used) == 1 and (len(every) > 1 or () in every or self._images()):
            ((path, space),) = self.used.items()
            encoders = {WHOLE: _at(path, *self._alone(space))}
        else:
            encoders = self._mixed()
        parts = {name: part for name, (part, _) in encoders.items()}
        if interface.mask:
            parts[MASK] = Part("mask", (self.actions.count,), "bool")
        self.frame = Layout(parts, self.actions.count)  # of one step
        self.layout = self.frame.stacked(options.frame_stack)
        self._encoders = [encode for _, encode in encoders.values()]

    def encode(self, observation: Any, mask: np.ndarray | None = None) -> Any:
        """What can be assigned to one row of `self.frame.zeros(n)`."""
        if len(self.frame.parts) == 1:
            return self._encoders[0](observation)
        inputs = [encode(observation) for encode in self._encoders]
        return (*inputs, mask) if self.frame.masked else tuple(inputs)

    def _images(self) -> dict[Path, Space]:
        return {path: space for path, space in self.used.items() if is_image(space)}

    def _table_row(self) -> tuple[Part, Encode]:
        paths = list(self.used)
        try:
            index = StateIndexer(spaces.Tuple(self.used.values()), self.actions.count)
        except ValueError as error:
            raise BadInput(str(error)) from None
        part = Part("state", (1,), "int64", states=index.size)
        return part, lambda observation: index([pick(observation, path) for path in paths])

    def _alone(self, space: Space) -> tuple[Part, Encode]:
        if isinstance(space, spaces.Discrete):
            part = Part("state", (1,), "int64", states=int(space.n))
            first = int(self.options.frame_stack > 1)
            return part, lambda state: first + _state_index(space, state)
        if is_image(space):
            return _image(space, self.options)
        part = Part("vector", (spaces.flatdim(space),), "float32")
        if not isinstance(space, spaces.Box):
            return part, lambda observation: spaces.flatten(space, observation)
        if space.dtype == np.uint8:
            self.vector_scale = _scale(space)
            return part, lambda observation: np.ravel(observation) * self.vector_scale
        return part, lambda observation: np.asarray(observation).ravel()

    def _mixed(self) -> dict[str, tuple[Part, Encode]]:
        images = self._images()
        encoders = {name_of(p): _at(p, *_image(s, self.options)) for p, s in images.items()}
        rest = [(path, space) for path, space in self.used.items() if path not in images]
        self.sources = {name_of(path): [path] for path in images}

        def join(observation: Any) -> np.ndarray:
            return np.concatenate([_flat(space, pick(observation, path)) for path, space in rest])

        if rest:
            name = WHOLE if not images else f"{VECTOR}_" if VECTOR in encoders else VECTOR
            size = sum(spaces.flatdim(space) for _, space in rest)
            encoders[name] = Part("vector", (size,), "float32"), join
            self.sources[name] = [path for path, _ in rest]
        return encoders


def _choose(
    every: dict[Path, Space], keys: Sequence[str] | None, holds_mask: bool
) -> dict[Path, Space]:
    names = {name_of(path[:depth]) for path in every for depth in range(1, len(path) + 1)}
    for path in every:
        if not all(isinstance(key, str | int | np.integer) for key in path):
            raise BadInput(f"The observation's keys should be text or integers: {name_of(path)}.")
    if len({name_of(path) for path in every}) < len(every):
        raise BadInput("Two parts of the observation have the same dotted name. Rename one.")
    for key in keys or ():
        if key not in names:
            hint = did_you_mean(key, names) or f" Its parts: {', '.join(sorted(names)) or 'none'}."
            raise BadInput(f"observation_keys: the observation has no part {key}.{hint}")
    used = {
        path: space
        for path, space in every.items()
        if not (holds_mask and path[:1] == (MASK,))
        and (keys is None or any(f"{name_of(path)}.".startswith(f"{key}.") for key in keys))
    }
    usable = [name_of(path) for path, space in used.items() if isinstance(space, USABLE)]
    for path, space in used.items():
        if not isinstance(space, USABLE):
            advice = f"Leave it out with: 'observation_keys=[{','.join(usable)}]'"
            raise BadInput(
                f"The observation{f' part {name_of(path)}' if path else ''} is a "
                f"{type(space).__name__}, which a network cannot read. "
                + (advice if usable else "Use Box, Discrete, MultiDiscrete or MultiBinary.")
            )
    if not used:
        raise BadInput("The observation has no part to learn from, besides any action mask.")
    return used


def _at(path: Path, part: Part, encode: Encode) -> tuple[Part, Encode]:
    return part, (lambda observation: encode(pick(observation, path))) if path else encode


def _flat(space: Space, value: Any) -> np.ndarray:
    if isinstance(space, spaces.Discrete):  # a negative index would pass for another state
        return np.arange(space.n) == _state_index(space, value)
    return np.asarray(spaces.flatten(space, value))


def _state_index(space: spaces.Discrete, state: Any) -> int:
    index = int(state.item() if isinstance(state, np.ndarray) else state) - int(space.start)
    if not 0 <= index < space.n:
        raise BadInput(f"The observation {state} is outside its space, {space}.")
    return index


def is_image(space: Space) -> bool:
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        return False
    if len(space.shape) == 2:
        return space.dtype == np.uint8 and min(space.shape) >= SMALLEST_PICTURE
    return len(space.shape) in (3, 4)


def _scale(space: Space) -> float:
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8
    return 1 / max(int(space.high.max()), 1) if is_bytes else 1.0  # type: ignore[attr-defined]


def _has_channels_last(shape: tuple[int, ...], setting: str) -> bool:
    if len(shape) < 3:
        return False
    first, middle, last = shape[-3:]
    if setting == "auto" and (first == middle) != (middle == last):  # two of them make a square
        return first == middle
    return last <= first if setting in ("auto", "shorter") else setting == "last"


def _image(space: Space, options: Options) -> tuple[Part, Encode]:
    shape = space.shape or ()
    channels_last, height, width, factor = Picture.of(space, options)
    dtype = "uint8" if space.dtype in (np.uint8, np.bool_) else "float32"

    def encode(observation: Any) -> np.ndarray:
        image = np.asarray(observation, dtype)
        if channels_last:
            image = image.swapaxes(-1, -2).swapaxes(-2, -3)
        planes = image.reshape(-1, height, width)
        if factor == 1:
            return planes
        return np.stack([np.asarray(Image.fromarray(plane).reduce(factor)) for plane in planes])

    return Part("image", encode(np.zeros(shape, dtype)).shape, dtype, scale=_scale(space)), encode
