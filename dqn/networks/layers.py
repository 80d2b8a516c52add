"""The layers that PyTorch lacks. All start from Xavier-uniform weights and zero biases."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LARGE_MATRIX = 2**18  # weights
FEW_INPUTS = 16


def linear(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """x Wᵀ + b. A CPU's library is a third faster with a large W as the left factor."""
    is_large = weight.numel() >= LARGE_MATRIX
    if is_large and input.is_cpu and input.ndim == 2 and not torch.compiler.is_exporting():
        columns = input.T.contiguous() if input.requires_grad else input.T  # the same for ∂/∂x
        return torch.addmm(bias[:, None], weight, columns).T.contiguous()
    if weight.shape[1] < FEW_INPUTS and weight.requires_grad and torch.is_grad_enabled():
        weight = weight.T.contiguous().T  # so laid out, a CPU finds its gradient four times as fast
    return F.linear(input, weight, bias)


class Dense(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor, noise: bool = False) -> Tensor:
        if self.in_features < FEW_INPUTS and torch.is_autocast_enabled(input.device.type):
            with torch.autocast(input.device.type, enabled=False):  # quicker, and more exact
                return linear(input.float(), self.weight, self.bias)
        return linear(input, self.weight, self.bias)


class NoisyDense(Dense):
    """Weights μ + σ ε, with factorised ε drawn for each pass (Fortunato et al. 2018)."""

    def __init__(self, inputs: int, outputs: int, sigma: float) -> None:
        super().__init__(inputs, outputs)
        self.weight_sigma = nn.Parameter(torch.full_like(self.weight, sigma / inputs**0.5))
        self.bias_sigma = nn.Parameter(torch.full_like(self.bias, sigma / inputs**0.5))

    def reset_parameters(self) -> None:
        nn.Linear.reset_parameters(self)  # uniform within ±1/√inputs, as in the paper

    def forward(self, input: Tensor, noise: bool = False) -> Tensor:
        if not noise:
            return super().forward(input)
        e_in, e_out = self.draw_noise()
        weight = self.weight.addcmul(self.weight_sigma, e_out.outer(e_in))
        return linear(input, weight, self.bias.addcmul(self.bias_sigma, e_out))

    def draw_noise(self) -> list[Tensor]:
        """One factor for each input, and one for each output."""
        draw = torch.randn(self.in_features + self.out_features, device=self.weight.device)
        return (draw.sign() * draw.abs().sqrt()).split([self.in_features, self.out_features])


class Conv(nn.Conv2d):
    """A convolution of `scale * input`. Scaling the few weights spares a pass over the pixels."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: int, padding: int, scale: float = 1
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding)
        self.scale = scale

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        assert self.bias is not None
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return self.convolve(input, self.weight if self.scale == 1 else self.weight * self.scale)

    def convolve(self, input: Tensor, weight: Tensor) -> Tensor:
        return F.conv2d(input, weight, self.bias, self.stride, self.padding)


class SpectralConv(Conv):
    """A 3×3 convolution divided by its largest singular value (Miyato et al. 2018).

    PyTorch's own wrapper would run its power iteration in bfloat16 under autocast.
    """

    u: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, 1, 1)
        self.register_buffer("u", torch.linalg.svd(self.weight.detach().flatten(1)).U[:, 0].clone())

    def forward(self, input: Tensor) -> Tensor:
        matrix = self.weight.flatten(1)
        with torch.no_grad():  # sums of products stay float32, unlike matrix products
            v = F.normalize((matrix * self.u[:, None]).sum(0), dim=0)
            u = F.normalize((matrix * v).sum(1), dim=0)
            if self.training:
                self.u.copy_(u)
        largest = (u[:, None] * matrix * v).sum()
        return self.convolve(input, self.weight / largest)


class FeatureMapNorm(nn.LayerNorm):
    """LayerNorm over all channels and pixels, in channels-last order, which needs no copy."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class FlattenPixels(nn.Module):
    """Flatten in channels-last order, which needs no copy."""

    def forward(self, features: Tensor) -> Tensor:
        return features.permute(0, 2, 3, 1).flatten(1)
