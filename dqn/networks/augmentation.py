"""Random shifts and brightness for the images of an update (Kostrikov et al. 2020)."""

import torch
from torch import Tensor

from dqn.batch import Batch, Observation
from dqn.layout import Layout
from dqn.networks.inputs import channels_last

SHIFT = 4 / 84  # the furthest, as a share of the shorter side
BRIGHTNESS = 0.05  # the standard deviation of its factor


def augment(batch: Batch, layout: Layout) -> Batch:
    """Each image of s and of s′ gets draws of its own. Pixels become floats on the same scale."""
    images = [name for name, part in layout.parts.items() if part.kind == "image"]

    def changed(observation: Observation) -> Observation:
        if isinstance(observation, dict):
            return observation | {name: _at_random(observation[name]) for name in images}
        return _at_random(observation)

    return batch._replace(
        observation=changed(batch.observation), next_observation=changed(batch.next_observation)
    )


def _at_random(images: Tensor) -> Tensor:
    furthest = max(1, round(SHIFT * min(images.shape[2:])))
    uniform = torch.rand(2, len(images), device=images.device)
    down, right = (uniform * (2 * furthest + 1)).long() - furthest
    normal = torch.randn(len(images), 1, 1, 1, device=images.device)
    return shift(images, down, right).float().mul_(1 + BRIGHTNESS * normal.clamp(-2, 2))


def shift(images: Tensor, down: Tensor, right: Tensor) -> Tensor:
    """Move each of `[batch, channels, height, width]`, and fill the gap with its nearest edge."""
    batch, channels, height, width = images.shape
    pixels = channels_last(images).permute(0, 2, 3, 1).reshape(batch * height, width * channels)
    if channels * images.element_size() % 4 == 0:
        pixels = pixels.view(torch.int32)  # four bytes move at the cost of one
    depth = pixels.shape[1] // width

    def count(length: int) -> Tensor:
        return torch.arange(length, device=images.device)

    rows = (count(height) - down[:, None]).clamp(0, height - 1) + height * count(batch)[:, None]
    columns = (count(width) - right[:, None]).clamp(0, width - 1)[:, :, None] * depth + count(depth)
    pixels = pixels.index_select(0, rows.flatten()).view(batch, height, -1)
    pixels = pixels.gather(2, columns.view(batch, 1, -1).expand_as(pixels))
    return pixels.view(images.dtype).view(batch, height, width, channels).permute(0, 3, 1, 2)
