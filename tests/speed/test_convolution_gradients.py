"""Convolutions' gradients in bfloat16, against PyTorch's in float32."""

from functools import partial

import pytest
import torch
from switches import TINY
from training import until_updates

from dqn.networks.layers import Conv
from dqn.speed.convolution_gradients import ConvolutionGradients


@pytest.mark.parametrize(
    ("batch", "geometry"),
    [(70, (4, 6, 8, 4, 0)), (3, (9, 5, 4, 2, 0)), (1, (8, 8, 5, 5, 0)), (5, (2, 4, 3, 2, 1))],
)
@pytest.mark.parametrize(("threads", "size"), [(1, (13, 18)), (1, (20, 40)), (2, (20, 40))])
def test_they_equal_those_of_float32(caplog, request, batch, geometry, threads, size):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    layer, images = Conv(*geometry), torch.randn(batch, geometry[0], *size, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        output = ConvolutionGradients().convolve(layer, images, layer.weight)
    assert "_Convolution" in output.grad_fn.name() and not caplog.text
    weights = torch.randn(output.shape)
    found, wanted = (
        torch.autograd.grad((result * weights).sum(), [images, layer.weight, layer.bias])
        for result in (output, layer(images))
    )
    assert all(torch.dist(a, b) < 0.02 * b.norm() for a, b in zip(found, wanted, strict=True))


@pytest.mark.parametrize("network", ["env=tasks:Quadrant", "env=toys:pixels agent=btr"])
def test_a_run_on_two_threads_uses_them(build, caplog, network):
    training = until_updates(build(f"{network} {TINY} precision=bfloat16 threads=2"), 2)
    in_use = training.shortcuts.in_use()
    assert {"convolution gradients", "recorded updates"} <= {*in_use} and not caplog.text
