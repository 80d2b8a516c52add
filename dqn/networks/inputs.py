"""From an encoded observation to what a torso takes."""

import torch
from torch import Tensor, nn

from dqn.layout import Part

SPREAD = 0.25  # about that of ordinary pixels in [0, 1]
SMALLEST_SPREAD = 0.01  # a warm-up in which nothing moved must not magnify what comes later


class Inputs(nn.Module):
    """Floats: a state as one-hot, a vector as it is, and pixels in [0, 1].

    `raw_pixels` is for the built-in convolutions. They get channels-last pixels from 0 to 255,
    and fold the scale into their weights.
    """

    mean: Tensor
    gain: Tensor

    def __init__(self, part: Part, raw_pixels: bool, standardize: bool) -> None:
        super().__init__()
        self._part, self._standardize = part, standardize
        self._raw_pixels = raw_pixels and part.kind == "image"
        if standardize:
            blank = torch.zeros(1, *part.shape, dtype=getattr(torch, part.dtype))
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
        spread = float((floats - self.mean).std()) * (self._part.scale if self._raw_pixels else 1)
        self.gain.fill_(SPREAD / max(spread, SMALLEST_SPREAD))

    def _floats(self, observation: Tensor, dtype: torch.dtype) -> Tensor:
        part = self._part
        if part.kind == "vector":
            return observation
        if part.kind == "state":
            states = torch.arange(part.states, device=observation.device)
            if part.stack == 1:
                return (observation == states).to(dtype)
            return (observation[:, :, None] == states + 1).flatten(1).to(dtype)
        pixels = observation.to(dtype)
        return channels_last(pixels) if self._raw_pixels else pixels * part.scale


class NamedInputs(nn.ModuleList):
    """`Inputs` for each part of an observation that has several."""

    def __init__(self, inputs: dict[str, Inputs]) -> None:
        super().__init__(inputs.values())
        self._inputs = inputs

    def forward(
        self, observation: dict[str, Tensor], dtype: torch.dtype = torch.float32
    ) -> dict[str, Tensor]:
        return {name: inputs(observation[name], dtype) for name, inputs in self._inputs.items()}

    def fit(self, observations: dict[str, Tensor]) -> None:
        for name, inputs in self._inputs.items():
            inputs.fit(observations[name])


def channels_last(images: Tensor) -> Tensor:
    """The same images, pixel by pixel in memory. A fifth of the time of `.to(memory_format=…)`."""
    batch, channels, height, width = images.shape
    shuffled = torch.channel_shuffle(images.reshape(batch, 1, 1, -1).permute(0, 3, 1, 2), channels)
    return shuffled.view(batch, height, width, channels).permute(0, 3, 1, 2)
