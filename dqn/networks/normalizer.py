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

    def __init__(self) -> None:
        super().__init__()
        for name in ("mean", "variance", "count"):
            self.register_buffer(name, torch.zeros(()))

    @property
    def scale(self) -> Tensor:
        """At least 1: magnifying the nearly equal targets of early training only adds noise."""
        return self.variance.sqrt().clamp(min=1)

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
        for layer in output_layers:  # an offset of all advantages cancels, so each layer gets it
            for parameter in layer.parameters():
                parameter.mul_(old_scale / self.scale)
            layer.bias.add_((old_mean - self.mean) / self.scale)
