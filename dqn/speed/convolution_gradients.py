"""The gradients of bfloat16 convolutions on a CPU, from forward convolutions and matrix products.

oneDNN's own backward kernels are mostly slower. And its threads wait for each other by spinning, so
a second busy program on the same cores would slow a run down twentyfold, and not by half.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from dqn.agent.network import QNetwork
from dqn.networks.layers import Conv
from dqn.speed.shortcut import LayerShortcut

IMAGES_AT_ONCE = 32  # their patches stay in the cache
FEW_CHANNELS = 8


def layers_of(network: QNetwork) -> list[Conv]:
    layers = network.torso.modules() if network.uses_bfloat16 else []
    return [layer for layer in layers if isinstance(layer, Conv)]


class ConvolutionGradients(LayerShortcut):
    """Wraps each convolution's `convolve`."""

    def __init__(self) -> None:
        super().__init__("convolution gradients")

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
        needs_input = context.needs_input_grad[0]
        for_input = _input_gradient(gradient, input, weight, layer) if needs_input else None
        return for_input, *_parameter_gradients(gradient, input, weight, layer), None


def _input_gradient(gradient: Tensor, input: Tensor, weight: Tensor, layer: Conv) -> Tensor:
    stride, lengths = layer.stride[0], (layer.kernel_size[0], *input.shape[2:])
    if stride > 1 and not any(layer.padding) and not any(length % stride for length in lengths):
        return _by_phases(gradient, weight, stride)
    return _by_onednn((gradient, input, weight), layer, (True, False, False))[0]


def _parameter_gradients(
    gradient: Tensor, input: Tensor, weight: Tensor, layer: Conv
) -> Sequence[Tensor]:
    # Patches would be large where a kernel moves by one pixel, as padded ones do, or over an image.
    has_large_patches = any(layer.padding) or layer.in_channels < FEW_CHANNELS
    if has_large_patches and torch.get_num_threads() == 1:
        return _by_onednn((gradient, input, weight), layer, (False, True, True))[1:]
    if any(layer.padding):
        floats = gradient.float(), input.float(), weight.float()
        return _by_onednn(floats, layer, (False, True, True))[1:]
    pairs = zip(gradient.split(IMAGES_AT_ONCE), input.split(IMAGES_AT_ONCE), strict=True)
    first, *others = (_by_patches(*pair, layer) for pair in pairs)
    return sum(others, first.float()) if others else first, _by_pixel(gradient).sum(0)


def _by_onednn(tensors: Sequence[Tensor], layer: Conv, wanted: Sequence[bool]) -> list[Tensor]:
    geometry = layer.stride, layer.padding, (1, 1), False, (0, 0), 1
    return torch.ops.aten.convolution_backward(*tensors, [layer.out_channels], *geometry, wanted)


def _by_phases(gradient: Tensor, weight: Tensor, stride: int) -> Tensor:
    """The input's gradient. For each place within a stride, it is a convolution of the output's."""
    outputs, inputs, side, _ = weight.shape
    taps = side // stride
    by_place = weight.view(outputs, inputs, taps, stride, taps, stride).permute(3, 5, 1, 2, 4, 0)
    kernels = by_place.flip(3, 4).reshape(-1, taps, taps, outputs).movedim(3, 1)
    blocks = F.conv2d(gradient, kernels, padding=taps - 1).movedim(1, 3)
    batch, height, width, _ = blocks.shape
    rows = blocks.reshape(batch, height, width, stride, -1).transpose(2, 3)
    return rows.reshape(batch, height * stride, width * stride, inputs).movedim(3, 1)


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
