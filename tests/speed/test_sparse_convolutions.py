"""Convolving only what differs, against PyTorch's plain convolutions."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dqn.agent.network import QNetwork
from dqn.config.compose import compose
from dqn.config.validation import validate
from dqn.layout import Layout, Part
from dqn.speed import sparse_convolutions

DEFAULT = validate(compose([])).agent


def make(name, shape, dtype="uint8", **settings):
    layout = Layout.single(Part("image", shape, dtype, scale=1 / 255), 2)
    return QNetwork(replace(DEFAULT, network=name, hidden=4, **settings), layout)


def sprites(shape, count, generator):
    """Nine images of one noisy background, each with `count` pixels of its own."""
    images = torch.randint(256, shape, generator=generator, dtype=torch.uint8).repeat(9, 1, 1, 1)
    where = torch.randint(images[0].numel(), (9, count), generator=generator)
    images.view(9, -1).scatter_(1, where, 255)
    if count:
        images[3, :, 0, 0], images[4, :, -1, -1] = 7, 7
    return images


@settings(max_examples=40)
@given(
    network=st.sampled_from(["nature", "dqn2013"]),
    shape=st.sampled_from([(4, 84, 84), (4, 64, 64), (3, 52, 68), (1, 44, 40)]),
    count=st.sampled_from([0, 1, 3, 15, 500]),
    standardize=st.booleans(),
    seed=st.integers(0, 99),
)
def test_values_and_gradients_are_those_of_the_plain_layers(
    network, shape, count, standardize, seed
):
    generator = torch.manual_seed(seed)
    network = make(network, shape, standardize_inputs=standardize)
    parameters = list(network.torso.parameters())
    for bias in parameters[1::2]:
        torch.nn.init.normal_(bias, std=0.1)
    images = sprites(shape, count, generator)
    if standardize:
        network.inputs.fit(sprites(shape, 50, generator) // 2 + images // 2)
    assert sparse_convolutions.applies(network)

    shortcut = sparse_convolutions.SparseConvolutions(network)
    plain, found = network.features(images), shortcut(images)
    assert shortcut.active
    assert (found - plain).abs().max() <= 1e-5 * plain.abs().max()
    pull = torch.randn(plain.shape, generator=generator)
    both = (torch.autograd.grad(outputs, parameters, pull) for outputs in (plain, found))
    for wanted, gradient in zip(*both, strict=True):
        # Looser, because rounding can put an input of a ReLU on the other side of 0.
        assert (gradient - wanted).norm() <= 5e-3 * wanted.norm()


@pytest.mark.parametrize(("count", "batches"), [(1, [1, 1, 1]), (15, [1, 1, 9]), (900, [])])
def test_the_plain_layers_see_only_the_background_until_much_has_changed(count, batches):
    network, seen = make("nature", (4, 84, 84)), []
    for conv in network.torso[:6:2]:
        conv.register_forward_hook(lambda _, given, __: seen.append(len(given[0])))
    images = sprites((4, 84, 84), count, torch.manual_seed(0))
    sparse_convolutions.features(network, images)
    assert seen == batches


@pytest.mark.parametrize(
    ("shape", "dtype", "network"),
    [
        ((4, 84, 84), "float32", "nature"),
        ((4, 84, 86), "uint8", "nature"),
        ((4, 12, 12), "uint8", "nature"),
        ((4, 84, 84), "uint8", "efficient"),
        ((4, 84, 84), "uint8", "impala"),
    ],
)
def test_other_inputs_and_networks_take_the_plain_layers(shape, dtype, network):
    assert not sparse_convolutions.applies(make(network, shape, dtype))
