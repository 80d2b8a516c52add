"""Where frames lie: raw on a device, or compressed in host memory. A slot holds one frame."""

from collections.abc import Iterable
from typing import Protocol

import lz4.block
import numpy as np
import torch
from torch import Tensor

from dqn.device import row_writer, upload
from dqn.layout import Part


class FrameStore(Protocol):
    device: torch.device

    def write(self, first: int, frames: np.ndarray) -> None:
        """Put `frames` into consecutive slots."""

    def read(self, slots: Tensor) -> Tensor:
        """The frames in `slots`, as `[*slots.shape, *frame_shape]`."""

    def grow(self, slots: int) -> None:
        """Make room for this many slots in all."""

    def export(self, slots: list[int]) -> list[bytes]:
        """The frames as LZ4 blocks, which either store can take back."""

    def restore(self, slots: list[int], blocks: list[bytes]) -> None: ...


def compress(frames: np.ndarray) -> list[bytes]:
    return [lz4.block.compress(frame) for frame in np.ascontiguousarray(frames)]


def _assemble(frames: Iterable[bytes], part: Part) -> Tensor:
    flat = np.frombuffer(bytearray().join(frames), part.dtype)
    return torch.from_numpy(flat.reshape(-1, *part.frame_shape))


class RawStore:
    """One tensor. In host memory, its pages become real only as they are written."""

    def __init__(self, slots: int, part: Part, device: torch.device) -> None:
        self.device, self._part = device, part
        self._allocate(slots)

    def _allocate(self, slots: int) -> None:
        dtype = getattr(torch, self._part.dtype)
        shape = (slots, *self._part.frame_shape)
        self._frames = torch.empty(shape, dtype=dtype, device=self.device)
        self._write = row_writer(self._frames)

    def write(self, first: int, frames: np.ndarray) -> None:
        self._write(slice(first, first + len(frames)), frames)

    def read(self, slots: Tensor) -> Tensor:
        return self._frames.index_select(0, slots.view(-1)).unflatten(0, slots.shape)

    def grow(self, slots: int) -> None:
        """By way of the host, because a GPU may have no room for both sizes at once."""
        del self._write
        self._frames = kept = self._frames.cpu()
        self._allocate(slots)
        self._frames[: len(kept)] = kept

    def export(self, slots: list[int]) -> list[bytes]:
        return compress(self.read(upload(np.array(slots, np.int64), self.device)).cpu().numpy())

    def restore(self, slots: list[int], blocks: list[bytes]) -> None:
        frames = _assemble(map(lz4.block.decompress, blocks), self._part)
        self._frames[upload(np.array(slots, np.int64), self.device)] = frames.to(self.device)


class LZ4Store:
    """One compressed block for each frame: a few hundred to two thousand bytes on Atari."""

    device = torch.device("cpu")

    def __init__(self, part: Part) -> None:
        self._part = part
        self._blocks: dict[int, bytes] = {}

    def write(self, first: int, frames: np.ndarray) -> None:
        self._blocks.update(enumerate(compress(frames), first))

    def read(self, slots: Tensor) -> Tensor:
        wanted = slots.view(-1).tolist()
        # A state and its successor share frames, which are decoded once.
        frames = {slot: lz4.block.decompress(self._blocks[slot]) for slot in set(wanted)}
        return _assemble(map(frames.__getitem__, wanted), self._part).unflatten(0, slots.shape)

    def grow(self, slots: int) -> None:
        """A dict needs no room made."""

    def export(self, slots: list[int]) -> list[bytes]:
        return [self._blocks[slot] for slot in slots]

    def restore(self, slots: list[int], blocks: list[bytes]) -> None:
        self._blocks.update(zip(slots, blocks, strict=True))
