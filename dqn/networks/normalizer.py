"""Pop-Art (van Hasselt et al. 2016): learn targets of any size at one scale."""

import torch
from torch import Tensor, nn

from dqn.networks.layers import Dense

RATE = 1e-3  # of the running moments


class TargetNormalizer(nn.Module):
    """Q = scale × output + mean, where mean and scale follow the targets."""

    mean: Tensor
    variance: Tensor
    count: Tensor
    floor: Tensor

    def __init__(self, floor: float, floor_is_fitted: bool) -> None:
        super().__init__()
        for name in ("mean", "variance", "count"):
            self.register_buffer(name, torch.zeros(()))
        self.register_buffer("floor", torch.tensor(floor), persistent=floor_is_fitted)

    @property
    def scale(self) -> Tensor:
        """It has a floor: magnifying the nearly equal targets of early training only adds noise."""
        return self.variance.sqrt().maximum(self.floor)

    def multiply(self, factor: float) -> None:
        """Multiply every Q-value, and leave the weights as they are."""
        self.floor.mul_(factor)
        self.mean.mul_(factor)
        self.variance.mul_(factor).mul_(factor)

    def restore(self, outputs: Tensor) -> Tensor:
        return outputs * self.scale + self.mean

    @torch.no_grad()
    def observe(self, targets: Tensor, output_layers: list[Dense]) -> None:
        """Move the moments towards these targets, and the layers so that Q stays as it was."""
        old_mean, old_scale = self.mean.clone(), self.scale
        rate = (1 / self.count.add_(1)).clamp(min=RATE)
        self.mean.lerp_(targets.mean(), rate)
        self.variance.lerp_(((targets - old_mean) * (targets - self.mean)).mean(), rate)
        self.variance.clamp_(min=0)
        scale = self.scale
        ratio, shift = old_scale / scale, (old_mean - self.mean) / scale
        for layer in output_layers:  # an offset of all advantages cancels, so each layer gets it
            for parameter in layer.parameters():
                parameter.mul_(ratio)
            layer.bias.add_(shift)
