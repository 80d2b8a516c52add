"""Every target and loss, on arrays worked by hand."""

from math import e, log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from torch import tensor

from dqn.agent import losses, targets
from dqn.agent.base import linear
from dqn.agent.values import Values
from dqn.batch import Batch

# Observations are rows of the tables below. The second transition is terminal.
BATCH = Batch(
    observation=tensor([0, 0, 0]),
    action=tensor([0, 1, 1]),
    reward=tensor([1.0, 2.0, 0.0]),
    discount=tensor([0.5, 0.0, 0.25]),
    next_observation=tensor([1, 1, 2]),
    next_action=tensor([0, -1, -1]),
    weight=torch.ones(3),
)


def table(*rows):
    return lambda observation: Values(tensor(rows)[observation].float().unsqueeze(-1))


ONLINE = table([0, 0], [9, 1], [1, 9])
TARGET = table([0, 0], [4, 6], [8, -4])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (targets.bellman, [1 + 0.5 * 6, 2, 0.25 * 8]),
        (targets.double, [1 + 0.5 * 4, 2, 0.25 * -4]),
        (targets.sarsa, [1 + 0.5 * 4, 2, 0.25 * 8]),
    ],
)
def test_targets(rule, expected):
    assert rule(BATCH, ONLINE, TARGET).q.tolist() == expected


def test_munchausen_target():
    # With τ = 2: π = (1/4, 3/4) in state 0, and the soft value τ log Σ exp(Q/τ) follows.
    target = table([0, 2 * log(3)], [0, 0], [2, 0])
    found = targets.munchausen(BATCH, ONLINE, target, alpha=0.5, tau=2, clip=-1)
    clipped, kept = 0.5 * -1, 0.5 * 2 * log(3 / 4)
    expected = [1 + clipped + 0.5 * 2 * log(2), 2 + kept, kept + 0.25 * 2 * log(e + 1)]
    assert found.q.tolist() == approx(expected)


def test_cold_double_munchausen_is_double_dqn():
    found = targets.munchausen(BATCH, ONLINE, TARGET, alpha=0, tau=1e-3, clip=-1, double=True)
    assert found.q.tolist() == approx([3, 2, -1])


def test_a_distribution_is_chosen_by_its_mean_and_moved_whole():
    quantiles = Values(tensor([[[0.0, 10.0], [5.0, 7.0]]]))
    assert (tensor([1.0]) + tensor([0.5]) * quantiles.max()).atoms.tolist() == [[3.5, 4.5]]
    categorical = Values(tensor([[[0.0, 4.0]] * 2]), tensor([[[0.5, 0.5], [0.25, 0.75]]]).log())
    assert categorical.q[0].tolist() == approx([2, 3])
    mixed = categorical.under(tensor([[0.2, 0.8]]))
    assert mixed.log_probs.exp()[0].tolist() == approx([0.3, 0.7])


def test_scalar_losses():
    q, target = tensor([1.0, 0.0]), tensor([1.5, -3.0])
    assert losses.mse(q, target).tolist() == [0.25, 9]
    assert losses.huber(q, target).tolist() == [0.125, 2.5]


@pytest.mark.parametrize(
    ("atoms", "expected"),
    [
        ([-2.0, 0.0, 2.0], [0.2, 0.3, 0.5]),  # exactly on the atoms
        ([0.0, 0.0, 0.0], [0, 1, 0]),
        ([-0.5, 0.5, 1.5], [0.05, 0.15 + 0.225 + 0.125, 0.075 + 0.375]),
        ([-9.0, 2.0, 9.0], [0.2, 0, 0.8]),
    ],
)
def test_c51_projection(atoms, expected):
    found = losses.project(tensor([atoms]), tensor([[0.2, 0.3, 0.5]]), tensor([-2.0, 0.0, 2.0]))
    assert found[0].tolist() == approx(expected)


@given(reward=st.sampled_from([-30, -1, 0, 0.4, 1, 0.123]), discount=st.sampled_from([0, 0.5, 1]))
def test_c51_projection_conserves_mass_and_mean(reward, discount):
    support, probs = torch.linspace(-10, 10, 51), torch.linspace(0, 3, 51).softmax(0)[None]
    atoms = reward + discount * support[None]
    found = losses.project(atoms, probs, support)
    assert found.sum() == approx(1, abs=1e-6)
    mean = (probs * atoms.clamp(-10, 10)).sum().item()
    assert (found * support).sum().item() == approx(mean, abs=1e-5)


def test_c51_projection_does_not_hide_a_nan():
    found = losses.project(tensor([[torch.nan, 0]]), tensor([[0.5, 0.5]]), tensor([0.0, 1.0]))
    assert found.isnan().all()


def test_c51_loss():
    prediction = Values(tensor([[0.0, 1.0]]), tensor([[0.25, 0.75]]).log())
    target = Values(tensor([[0.5, 0.5]]), tensor([[0.1, 0.9]]).log())
    assert losses.categorical(prediction, target) == approx(0.5 * log(2) + 0.5 * log(2 / 3))


@pytest.mark.parametrize(
    ("kappa", "expected"),
    [  # δ is (0.5, 3) for the lower quantile and (−1.5, 1) for the upper
        (1, (0.25 * 0.125 + 0.25 * 2.5 + 0.25 * 1 + 0.75 * 0.5) / 2),
        (2, (0.25 * 0.0625 + 0.25 * 2 + 0.25 * 0.5625 + 0.75 * 0.25) / 2),
        (0, (0.25 * 0.5 + 0.25 * 3 + 0.25 * 1.5 + 0.75 * 1) / 2),
    ],
)
def test_quantile_loss(kappa, expected):
    quantiles, fractions = tensor([[0.0, 2.0]]), tensor([[0.25, 0.75]])
    assert losses.quantile_huber(quantiles, fractions, tensor([[0.5, 3.0]]), kappa) == expected


def test_linear_schedule():
    assert [linear(1, 0.2, 100, t) for t in (-5, 0, 50, 100, 999)] == [1, 1, 0.6, 0.2, 0.2]
    assert [linear(1, 0.2, 0, t) for t in (-1, 0)] == [1, 0.2]


@pytest.mark.parametrize("log_probs", [None, tensor([[0.25, 0.75], [0.5, 0.5]]).log()])
@pytest.mark.parametrize("x", [2, 0.99, np.float32(3), tensor(2.0), tensor([2.0, 5.0])])
def test_values_do_the_arithmetic_of_their_means(log_probs, x):
    values = Values(tensor([[1.0, 3.0], [-2.0, 8.0]]), log_probs)
    for formula in ("x + v", "v + x", "x - v", "v - x", "x * v", "v * x", "v / x", "-v"):
        found, wanted = (eval(formula, {"x": x, "v": v}) for v in (values, values.q))
        assert found.q.tolist() == approx(wanted.tolist()), formula


def test_two_values_combine_unless_they_are_categorical():
    a, b = Values(tensor([[1.0]])), Values(tensor([[4.0]]))
    assert (0.5 * (a + b)).q == 2.5 and (a - b).q == -3 and (2 / b).q == 0.5
    with pytest.raises(TypeError, match=r"Use \.q"):
        a + Values(tensor([[4.0]]), tensor([[0.0]]))
