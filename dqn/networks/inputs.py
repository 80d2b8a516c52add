"""From an encoded observation to what a torso takes."""

import torch
from torch import Tensor, nn

from dqn.layout import Part

SPREAD = 0.25  # about that of ordinary pixels in [0, 1]
SMALLEST_SPREAD = 0.01  # a warm-up in which nothing moved must not magnify what comes later
WIDEST_RANGE = 5  # after scaling, so that an input that seldom changes is not magnified for it
LARGEST_INPUT = 10  # after scaling; a new value may lie far outside the range seen so far


class RunningStatistics(nn.Module):
    """The mean of each number, and the spread and range of each input or channel."""

    count: Tensor
    mean: Tensor
    spread: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(shape))
        for name in ("spread", "low", "high"):
            self.register_buffer(name, torch.zeros(shape[0]))

    def add(self, batch: Tensor) -> None:
        """Merge a batch's moments into those so far (Chan et al. 1979)."""
        values = batch.double().reshape(*batch.shape[:2], -1)  # [batch, channels, pixels]
        mean, before = values.mean(0), self.mean.reshape(values.shape[1:]).double()
        low, high, is_first = values.amin((0, 2)), values.amax((0, 2)), self.count == 0
        share = len(batch) / self.count.add_(len(batch)).double()
        within = self.spread.double().square().lerp((values - mean).square().mean((0, 2)), share)
        between = share * (1 - share) * (mean - before).square().mean(1)
        self.spread.copy_((within + between).sqrt())
        self.mean.copy_(before.lerp(mean, share).view_as(self.mean))
        self.low.copy_(low.where(is_first, low.minimum(self.low)))
        self.high.copy_(high.where(is_first, high.maximum(self.high)))

    def gain(self) -> Tensor:
        """1 / spread. An input that has never changed says nothing, and gets 0."""
        spread = self.spread.maximum((self.high - self.low) / WIDEST_RANGE)
        gain = spread.reciprocal().nan_to_num(posinf=0)
        return gain.where(self.high > self.low, 0)


class Inputs(nn.Module):
    """Floats: a state as one-hot, a vector as it is, and pixels in [0, 1].

    With `standardize`, those become (floats − mean) × gain. `raw_pixels` is for the built-in
    convolutions. They get channels-last pixels from 0 to 255, and put the scale in their weights.
    """

    mean: Tensor
    gain: Tensor

    def __init__(self, part: Part, raw_pixels: bool, standardize: bool | str) -> None:
        super().__init__()
        is_running = standardize == "running" and part.kind != "state"
        self._part, self._standardize = part, is_running or standardize is True
        self._raw_pixels = raw_pixels and part.kind == "image"
        self._later_scale = part.scale if self._raw_pixels else 1.0  # a convolution applies it
        self._is_clipped = is_running and part.dtype != "uint8"  # bytes are bounded already
        self.statistics = RunningStatistics(part.frame_shape) if is_running else None
        if self._standardize:
            blank = torch.zeros(1, *part.shape, dtype=getattr(torch, part.dtype))
            self.register_buffer("mean", torch.zeros_like(self._floats(blank, torch.float32)))
            each_channel = (1, part.shape[0], *[1] * len(part.shape[1:]))
            self.register_buffer("gain", torch.ones(each_channel if is_running else ()))

    def forward(self, observation: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        if not self._standardize:
            return self._floats(observation, dtype)
        scaled = (self._floats(observation, torch.float32) - self.mean).mul_(self.gain)
        if self._is_clipped:
            scaled.clamp_(-LARGEST_INPUT, LARGEST_INPUT)
        return scaled.to(dtype) if self._part.kind == "image" else scaled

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
        spread = float((floats - self.mean).std()) * self._later_scale
        self.gain.fill_(SPREAD / max(spread, SMALLEST_SPREAD))

    def observe(self, frames: Tensor) -> None:
        """Add single frames to the running statistics, which all frames of a stack share."""
        assert self.statistics is not None
        self.statistics.add(self._floats(frames, torch.float32))
        gain, stack = self.statistics.gain() / self._later_scale, self._part.stack
        self.mean.copy_(torch.cat([self.statistics.mean] * stack))
        self.gain.copy_(gain.repeat(stack).view_as(self.gain))

    def _floats(self, observation: Tensor, dtype: torch.dtype) -> Tensor:
        part = self._part
        if part.kind == "vector":
            return observation
        if part.kind == "state":
            states = torch.arange(part.states, device=observation.device)
            if part.stack == 1:
                return (observation == states).to(dtype)
            return (observation[:, :, None] == states + 1).flatten(1).to(dtype)
        if self._raw_pixels:
            return channels_last(observation).to(dtype)  # bytes are the quickest to move
        return observation.contiguous().to(dtype) * part.scale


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

    def observe(self, frames: dict[str, Tensor]) -> None:
        for name, inputs in self._inputs.items():
            inputs.observe(frames[name])


def channels_last(images: Tensor) -> Tensor:
    """The same images, pixel by pixel in memory. A fifth of the time of `.to(memory_format=…)`."""
    batch, channels, height, width = images.shape
    if images.stride(1) == 1 and images.stride(3) == channels:
        return images
    shuffled = torch.channel_shuffle(images.reshape(batch, 1, 1, -1).permute(0, 3, 1, 2), channels)
    return shuffled.view(batch, height, width, channels).permute(0, 3, 1, 2)
