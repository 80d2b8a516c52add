"""A policy as one `nn.Module`: `Encoder`'s work, done again on batches of tensors, and then Q."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from dqn.envs.actions import Actions
from dqn.envs.observations import Encoder, Picture
from dqn.envs.spaces import Interface, name_of, pick
from dqn.errors import BadInput
from dqn.layout import MASK, WHOLE, Part


class PolicyModule(nn.Module):
    """A batch of the environment's observations → Q, `[batch, actions]`, −inf where illegal.

    A Dict or a Tuple is a dict or a tuple of batches, as a vector environment gives it. With
    `frame_stack`, each has a further axis after the batch's, oldest first.
    """

    def __init__(
        self, source: nn.Module | np.ndarray, encoder: Encoder, interface: Interface
    ) -> None:
        """`source` is a Q-network or a table."""
        super().__init__()
        self._layout, self._mask_source = encoder.layout, interface.mask
        self._sources, self._spaces = encoder.sources, encoder.used
        self.network = (
            Table(source, bool(interface.mask)) if isinstance(source, np.ndarray) else source
        )
        self.encoders = nn.ModuleList(
            _part_encoder(encoder, name, part) for name, part in encoder.frame.inputs.items()
        )
        self.legal = LegalActions(encoder.actions)
        self.to(next(iter(self.network.state_dict().values())).device).eval()

    def forward(self, observation: Any, action_mask: Any = None) -> Tensor:
        layout, mask = self._layout, self._mask(observation, action_mask)
        parts: dict[str, Any] = {}
        for (name, part), encode in zip(layout.inputs.items(), self.encoders, strict=True):
            frames = [self._frames(observation, path) for path in self._sources[name]]
            parts[name] = encode(*frames).reshape(-1, *part.shape)
        if isinstance(self.network, Table):
            q = self.network(parts[WHOLE])
        else:
            parts |= {MASK: mask} if layout.masked else {}
            encoded = parts if len(parts) > 1 else parts.popitem()[1]
            q = self.network(encoded, deterministic=True).q
        return q if mask is None else q.where(mask, -torch.inf)

    def _frames(self, observation: Any, path: tuple[Any, ...]) -> Tensor:
        """`[batch × frame_stack, …]`."""
        batch, stack = self._tensor(pick(observation, path)), self._layout.stack
        shape = self._spaces[path].shape or ()
        wanted = (stack, *shape) if stack > 1 else shape
        if batch.ndim == 0 or batch.shape[1:] != wanted:
            raise BadInput(
                f"{name_of((WHOLE, *path))} should be a batch of the shape "
                f"[{', '.join(map(str, ('batch', *wanted)))}], and is {list(batch.shape)}."
            )
        return batch.reshape(-1, *shape)

    def _mask(self, observation: Any, mask: Any) -> Tensor | None:
        if mask is None and self._mask_source == "observation" and MASK in observation:
            mask = observation[MASK]
            if self._layout.stack > 1:
                mask = tuple(m[:, -1] for m in mask) if isinstance(mask, tuple) else mask[:, -1]
        if mask is None:
            if self._mask_source:
                raise BadInput("This policy was trained with action masks: add action_mask=…")
            return None
        if isinstance(mask, tuple):
            return self.legal.combine(torch.cat([self._tensor(m).flatten(1) for m in mask], 1))
        return self.legal(self._tensor(mask).flatten(1))

    def _tensor(self, array: Any) -> Tensor:
        is_tensor = isinstance(array, Tensor)
        return array if is_tensor else torch.tensor(array, device=self.legal.options.device)


class Table(nn.Module):
    q: Tensor

    def __init__(self, q: np.ndarray, masked: bool) -> None:
        super().__init__()
        self.register_buffer("q", torch.tensor(np.nan_to_num(q) if masked else q))  # as `Policy`

    def forward(self, states: Tensor) -> Tensor:
        return self.q[states[:, 0]]


class LegalActions(nn.Module):
    """`Actions.combine_masks`, for a batch."""

    options: Tensor  # `[actions, choices]`: where each action's options are in a list of them all

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self._count, self._options = actions.count, sum(actions.sizes)
        chosen = np.stack(np.unravel_index(np.arange(actions.count), actions.sizes), 1)
        _constant(self, "options", chosen + np.cumsum([0, *actions.sizes[:-1]]))

    def forward(self, mask: Tensor) -> Tensor:
        if mask.shape[1] not in (self._count, self._options):
            raise BadInput(f"action_mask has length {mask.shape[1]}, for {self._count} actions.")
        return mask.bool() if mask.shape[1] == self._count else self.combine(mask)

    def combine(self, mask: Tensor) -> Tensor:
        return mask.bool()[:, self.options].all(2)


class StateIndex(nn.Module):
    """The whole numbers of an observation, read as the digits of its state's index."""

    firsts: Tensor
    strides: Tensor

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        firsts, sizes = np.concatenate([_digits(space) for space in encoder.used.values()], 1)
        _constant(self, "firsts", firsts)
        _constant(self, "strides", sizes.prod() // sizes.cumprod())
        self._first_state = int(encoder.layout.stack > 1)  # in a stack, 0 stands for none

    def forward(self, *batches: Tensor) -> Tensor:
        digits = torch.cat([_numbers(batch).long() for batch in batches], 1)
        return ((digits - self.firsts) * self.strides).sum(1) + self._first_state


class OneHot(nn.Module):
    digit: Tensor  # for each output, the number of the observation that it watches
    value: Tensor  # and the value at which it is 1

    def __init__(self, space: Space) -> None:
        super().__init__()
        firsts, sizes = _digits(space)
        _constant(self, "digit", np.arange(len(sizes)).repeat(sizes))
        _constant(self, "value", np.concatenate(list(map(np.arange, firsts, firsts + sizes))))

    def forward(self, numbers: Tensor) -> Tensor:
        return numbers.long()[:, self.digit] == self.value


class Vector(nn.Module):
    """Several parts side by side, with the discrete ones one-hot."""

    def __init__(self, parts: list[Space], scale: float) -> None:
        super().__init__()
        discrete = spaces.Discrete | spaces.MultiDiscrete
        self.parts = nn.ModuleList(
            OneHot(space) if isinstance(space, discrete) else nn.Identity() for space in parts
        )
        self._scale = scale

    def forward(self, *batches: Tensor) -> Tensor:
        pieces = [part(_numbers(b)).float() for part, b in zip(self.parts, batches, strict=True)]
        return torch.cat(pieces, 1) * self._scale


class Planes(nn.Module):
    """An image with its channels first, and shrunk to the means of square blocks."""

    areas: Tensor  # of the blocks; those at the far edges may be smaller
    halves: Tensor  # added to a block's sum of bytes, so that its division rounds as Pillow's does

    def __init__(self, picture: Picture, part: Part) -> None:
        super().__init__()
        self._picture, self._part = picture, part
        down, across = (
            np.bincount(np.arange(side) // picture.factor)
            for side in (picture.height, picture.width)
        )
        areas = np.outer(down, across)
        _constant(self, "areas", areas)
        _constant(self, "halves", areas // 2 - _rounds_down(picture, areas, across))

    def forward(self, images: Tensor) -> Tensor:
        (channels_last, height, width, factor), part = self._picture, self._part
        channels, rows, columns = part.shape
        images = images.movedim(-1, -3) if channels_last else images
        planes = images.reshape(-1, channels, height, width)
        if factor > 1:
            planes = F.pad(planes.float(), (0, -width % factor, 0, -height % factor))
            planes = self._means(planes.reshape(-1, channels, rows, factor, columns, factor))
        return planes.to(getattr(torch, part.dtype)).contiguous()

    def _means(self, blocks: Tensor) -> Tensor:
        sums = blocks.sum((3, 5))
        if self._part.dtype != "uint8":
            return sums / self.areas
        return (sums.long() + self.halves) // self.areas


def _rounds_down(picture: Picture, areas: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The blocks in which Pillow rounds a mean just over ½ down, as it does for some sizes."""
    (row, y), (column, x) = (
        divmod(index, picture.factor) for index in np.ogrid[: picture.height, : picture.width]
    )
    half_lit = 2 * (y * widths[column] + x) < areas[row, column]
    return np.asarray(Image.fromarray(half_lit.astype("uint8")).reduce(picture.factor)) == 0


def _part_encoder(encoder: Encoder, name: str, part: Part) -> nn.Module:
    sources = [encoder.used[path] for path in encoder.sources[name]]
    if part.kind == "state":
        return StateIndex(encoder)
    if part.kind == "image":
        return Planes(Picture.of(sources[0], encoder.options), part)
    return Vector(sources, encoder.vector_scale)


def _digits(space: Space) -> np.ndarray:
    """`[2, numbers]`: the first value of each whole number in a space, and how many it has."""
    firsts: Any
    sizes: Any
    match space:
        case spaces.Discrete():
            firsts, sizes = space.start, space.n
        case spaces.MultiDiscrete():
            firsts, sizes = space.start, space.nvec
        case spaces.Box():
            firsts, sizes = space.low, space.high.astype("int64") - space.low + 1
        case _:
            firsts, sizes = np.zeros(spaces.flatdim(space)), np.full(spaces.flatdim(space), 2)
    return np.array([np.ravel(firsts), np.ravel(sizes)], "int64")


def _numbers(batch: Tensor) -> Tensor:
    return batch.reshape(-1, math.prod(batch.shape[1:]))


def _constant(module: nn.Module, name: str, array: np.ndarray) -> None:
    module.register_buffer(name, torch.tensor(array), persistent=False)
