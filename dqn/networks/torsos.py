"""Torsos: from a float observation `[batch, *shape]` to features `[batch, features]`."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from dqn.errors import BadInput
from dqn.layout import Layout, Part
from dqn.networks.layers import Conv, Dense, FeatureMapNorm, FlattenPixels, SpectralConv
from dqn.settings import Agent

TorsoFactory = Callable[[Any], nn.Module]  # gets a shape, or a dict of them

# Channels, kernel and stride of each layer.
CONVOLUTIONS = {
    "nature": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],  # Mnih et al. 2015
    "dqn2013": [(16, 8, 4), (32, 4, 2)],  # Mnih et al. 2013
    "efficient": [(32, 5, 5), (64, 5, 5)],  # van Hasselt et al. 2019
}
HIDDEN = {"nature": 512, "dqn2013": 256, "efficient": 256, "impala": 512, "grid": 128, "mlp": 128}
GRID_CHANNELS = 16


def network_name(settings: Agent, layout: Layout) -> str:
    """With several parts, that of the largest image."""
    return torso_name(settings, layout.main)


def torso_name(settings: Agent, part: Part) -> str:
    if settings.network != "auto":
        return settings.network
    if part.kind != "image":
        return "mlp"
    return "grid" if max(part.shape[1:]) <= settings.max_grid_side else "nature"


def hidden_widths(settings: Agent, layout: Layout) -> list[int]:
    """Of all dense hidden layers."""
    name, hidden = network_name(settings, layout), settings.hidden
    if isinstance(hidden, list):
        return hidden
    width = HIDDEN.get(name, 256) if hidden == "auto" else hidden
    return [width] * (2 if name == "mlp" else 1)


def is_wide_mlp(settings: Agent, layout: Layout) -> bool:
    """As 256×256 is with a batch of 128. Unscaled inputs may need more than bfloat16's digits."""
    weights = sum(a * b for a, b in pairwise(hidden_widths(settings, layout)))
    is_scaled_mlp = network_name(settings, layout) == "mlp" and bool(settings.standardize_inputs)
    return is_scaled_mlp and settings.batch_size * weights >= 128 * 256 * 256


def widths_after_torso(settings: Agent, layout: Layout) -> list[int]:
    """An MLP's torso is all of its hidden layers but the last."""
    widths = hidden_widths(settings, layout)
    return widths[-1:] if network_name(settings, layout) == "mlp" else widths


def dense_layers(inputs: int, widths: list[int]) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, width in pairwise([inputs, *widths]):
        layers += [Dense(before, width), nn.ReLU(inplace=True)]
    return layers


def make_torso(settings: Agent, layout: Layout, own: TorsoFactory | None = None) -> nn.Module:
    parts, name = layout.inputs, network_name(settings, layout)
    if own is not None:
        shapes = {key: part.input_shape for key, part in parts.items()}
        return own(shapes if len(parts) > 1 else layout.main.input_shape)
    if name != "mlp" and layout.main.kind != "image":
        raise BadInput(
            f"agent.network={name} needs images, and this environment gives a {layout.main.kind}. "
            "Use agent.network=mlp."
        )
    widths = hidden_widths(settings, layout)[:-1] if name == "mlp" else [HIDDEN["mlp"]]
    torsos = {key: _torso_of(part, settings, widths) for key, part in parts.items()}
    return Joined(torsos) if len(torsos) > 1 else torsos.popitem()[1]


def _torso_of(part: Part, settings: Agent, dense_widths: list[int]) -> nn.Module:
    name = torso_name(settings, part)
    if name == "mlp" or part.kind != "image":
        return nn.Sequential(nn.Flatten(), *dense_layers(part.numbers, dense_widths))
    if name == "impala":
        return impala(part, settings.impala_width, settings.spectral_norm)
    if name == "grid":  # Young and Tian 2019, padded so that a board of any size keeps its edges
        conv = Conv(part.shape[0], GRID_CHANNELS, 3, 1, 1, part.scale)
        return nn.Sequential(conv, nn.ReLU(inplace=True), FlattenPixels())
    return convolutions(part, CONVOLUTIONS[name])


@torch.no_grad()
def normalize_before_relus(module: nn.Module, example: Any) -> None:
    """Put a LayerNorm before each ReLU. A pass over `example` gives their shapes."""
    shapes: dict[nn.Module, torch.Size] = {}
    hooks = [
        relu.register_forward_hook(lambda relu, _, output: shapes.update({relu: output.shape}))
        for relu in module.modules()
        if isinstance(relu, nn.ReLU)
    ]
    module(example)
    for hook in hooks:
        hook.remove()
    for parent in list(module.modules()):
        for name, relu in parent.named_children():
            if relu in shapes:
                _, width, *pixels = shapes[relu]
                norm = FeatureMapNorm([*pixels, width]) if pixels else nn.LayerNorm(width)
                # Not in place: autograd would copy the gradient of the view that it changed.
                setattr(parent, name, nn.Sequential(norm, nn.ReLU()))


class Joined(nn.ModuleList):
    """A torso for each part of the observation, with their features side by side."""

    def __init__(self, torsos: dict[str, nn.Module]) -> None:
        super().__init__(torsos.values())
        self._torsos = torsos

    def forward(self, parts: dict[str, Tensor]) -> Tensor:
        return torch.cat([torso(parts[name]) for name, torso in self._torsos.items()], 1)


def convolutions(image: Part, plan: list[tuple[int, int, int]]) -> nn.Module:
    """An image too small for the plan gets its channels with padded 3×3 kernels."""
    channels, side = image.shape[0], min(image.shape[1:])
    for _, kernel, stride in plan:
        side = (side - kernel) // stride + 1
    layers: list[nn.Module] = []
    longest = max(image.shape[1:])
    for outputs, kernel, stride in plan:
        shrink = 2 if longest > 12 else 1  # or the dense layer would be larger than Atari's
        longest = math.ceil(longest / shrink)
        geometry = (kernel, stride, 0) if side >= 1 else (3, shrink, 1)
        scale = 1 if layers else image.scale
        layers += [Conv(channels, outputs, *geometry, scale), nn.ReLU(inplace=True)]
        channels = outputs
    return nn.Sequential(*layers, FlattenPixels())


class Residual(nn.Module):
    def __init__(self, channels: int, spectral: bool) -> None:
        super().__init__()
        first, second = (
            SpectralConv(channels) if spectral else Conv(channels, channels, 3, 1, 1)
            for _ in range(2)
        )
        self.branch = nn.Sequential(nn.ReLU(), first, nn.ReLU(inplace=True), second)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


def impala(image: Part, width: int, spectral: bool) -> nn.Module:
    """Espeholt et al. 2018, pooled once more at the end: 84×84 frames give 6×6 features."""
    layers: list[nn.Module] = []
    channels = image.shape[0]
    for outputs in (16 * width, 32 * width, 32 * width):
        layers += [
            Conv(channels, outputs, 3, 1, 1, scale=1 if layers else image.scale),
            nn.MaxPool2d(3, 2, 1),
            Residual(outputs, spectral),
            Residual(outputs, spectral),
        ]
        channels = outputs
    return nn.Sequential(*layers, nn.ReLU(), nn.MaxPool2d(3, 2, 1), FlattenPixels())
