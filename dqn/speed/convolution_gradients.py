"""The gradients of bfloat16 convolutions' weights, on several threads of a CPU.

oneDNN's own kernel is no faster than these, and its threads wait for each other by spinning. So a
second busy program on the same cores would slow a run down twentyfold, and not by half.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from dqn.agent.network import QNetwork
from dqn.networks.layers import Conv
from dqn.speed.shortcut import LayerShortcut

IMAGES_AT_ONCE = 32  # their patches stay in the cache


def layers_of(network: QNetwork) -> list[Conv]:
    applies = network.uses_bfloat16 and torch.get_num_threads() > 1
    return [layer for layer in network.torso.modules() if applies and isinstance(layer, Conv)]


class ConvolutionGradients(LayerShortcut):
    """Wraps each convolution's `convolve`."""

    def __init__(self) -> None:
        super().__init__("convolution gradients", tolerance=0.05)

    def convolve(self, layer: Conv, input: Tensor, weight: Tensor) -> Tensor:
        def plain(input: Tensor, weight: Tensor) -> Tensor:
            return type(layer).convolve(layer, input, weight)

        def quick(input: Tensor, weight: Tensor) -> Tensor:
            tensors: Any = (input, weight, layer.bias)
            return _Convolution.apply(*(tensor.bfloat16() for tensor in tensors), layer)

        applies = weight.requires_grad and torch.is_grad_enabled()
        if applies and torch.is_autocast_enabled("cpu"):
            return self.checked_call(layer, quick, plain, input, weight)
        return plain(input, weight)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor, bias: Tensor, layer: Conv) -> Tensor:
        context.save_for_backward(input, weight)
        context.layer = layer
        return F.conv2d(input, weight, bias, layer.stride, layer.padding)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (input, weight), layer = context.saved_tensors, context.layer
        geometry = None, layer.stride, layer.padding, (1, 1), False, (0, 0), 1
        backward, for_input = torch.ops.aten.convolution_backward, None
        if context.needs_input_grad[0]:
            for_input = backward(gradient, input, weight, *geometry, (True, False, False))[0]
        if any(layer.padding):  # such kernels move by one pixel, and their patches would be large
            floats = gradient.float(), input.float(), weight.float()
            for_weight = backward(*floats, *geometry, (False, True, False))[1]
        else:
            pairs = zip(gradient.split(IMAGES_AT_ONCE), input.split(IMAGES_AT_ONCE), strict=True)
            first, *others = (_by_patches(*pair, layer) for pair in pairs)
            for_weight = sum(others, first.float()) if others else first
        return for_input, for_weight, _by_pixel(gradient).sum(0), None


def _by_pixel(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).flatten(0, 2)


def _by_patches(gradient: Tensor, input: Tensor, layer: Conv) -> Tensor:
    """Σ over outputs of its gradient × the patch that it saw, as one matrix product."""
    (side, _), (stride, _) = layer.kernel_size, layer.stride
    pixels = input.permute(0, 2, 3, 1).contiguous()
    if layer.in_channels % 4 == 0:
        pixels = pixels.view(torch.int64)  # four numbers move at the cost of one
    windows = pixels.unfold(1, side, stride).unfold(2, side, stride).permute(0, 1, 2, 4, 5, 3)
    patches = windows.contiguous().view(input.dtype).flatten(3).flatten(0, 2)
    return (_by_pixel(gradient).T @ patches).view(-1, side, side, input.shape[1]).movedim(3, 1)
