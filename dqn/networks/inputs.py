"""From an encoded observation to what a torso takes."""

import torch
from torch import Tensor, nn

from dqn.layout import Layout

SPREAD = 0.25  # about that of ordinary pixels in [0, 1]
SMALLEST_SPREAD = 0.01  # a warm-up in which nothing moved must not magnify what comes later


class Inputs(nn.Module):
    """Floats: a state as one-hot, a vector as it is, and pixels in [0, 1].

    `raw_pixels` is for the built-in convolutions. They get channels-last pixels from 0 to 255,
    and fold the scale into their weights.
    """

    mean: Tensor
    gain: Tensor

    def __init__(self, layout: Layout, raw_pixels: bool, standardize: bool) -> None:
        super().__init__()
        self._layout, self._standardize = layout, standardize
        self._raw_pixels = raw_pixels and layout.kind == "image"
        if standardize:
            blank = torch.zeros(1, *layout.shape, dtype=getattr(torch, layout.dtype))
            self.register_buffer("mean", torch.zeros_like(self._floats(blank, torch.float32)))
            self.register_buffer("gain", torch.ones(()))

    def forward(self, observation: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        if not self._standardize:
            return self._floats(observation, dtype)
        return (self._floats(observation, torch.float32) - self.mean).mul_(self.gain).to(dtype)

    @property
    def slope(self) -> Tensor | float:
        """What a difference between raw pixels is multiplied by."""
        return self.gain if self._standardize else 1.0

    def fit(self, observations: Tensor) -> None:
        """Subtract the mean observation, which is a game's background, and scale up the rest.

        All numbers share one scale, as most pixels never change and have no spread of their own.
        """
        floats = self._floats(observations, torch.float32)
        self.mean.copy_(floats.mean(0))
        spread = float((floats - self.mean).std()) * (self._layout.scale if self._raw_pixels else 1)
        self.gain.fill_(SPREAD / max(spread, SMALLEST_SPREAD))

    def _floats(self, observation: Tensor, dtype: torch.dtype) -> Tensor:
        layout = self._layout
        if layout.kind == "vector":
            return observation
        if layout.kind == "state":
            return (observation == torch.arange(layout.states, device=observation.device)).to(dtype)
        pixels = observation.to(dtype)
        return channels_last(pixels) if self._raw_pixels else pixels * layout.scale


def channels_last(images: Tensor) -> Tensor:
    """The same images, pixel by pixel in memory. A fifth of the time of `.to(memory_format=…)`."""
    batch, channels, height, width = images.shape
    shuffled = torch.channel_shuffle(images.reshape(batch, 1, 1, -1).permute(0, 3, 1, 2), channels)
    return shuffled.view(batch, height, width, channels).permute(0, 3, 1, 2)
