"""Averages, step sizes and returns."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabular import averages, returns

EPISODES = st.lists(st.tuples(st.integers(0, 3), st.floats(-5, 5)), min_size=1, max_size=12)
V = np.array([0.3, -1.0, 2.0, 0.7])


def test_the_step_size_is_one_over_n():
    assert averages.running_mean([2, 4, 9], initial=100) == pytest.approx([2, 3, 5])


def test_a_constant_step_size_favours_recent_samples():
    assert averages.recency_weighted_mean([8, 0, 4], 0.5, initial=16).tolist() == [12, 6, 5]


@pytest.mark.parametrize(
    ("power", "expected"),
    [
        (0, (True, False)),
        (0.5, (True, False)),
        (0.7, (True, True)),
        (1, (True, True)),
        (2, (False, True)),
    ],
)
def test_robbins_monro_conditions(power, expected):
    conditions = averages.robbins_monro_conditions(power)
    assert conditions == expected and bool(conditions) == all(expected)


def test_robbins_monro_finds_a_root_only_under_its_conditions():
    rng = np.random.default_rng(0)

    def error(**step_size):
        path = averages.robbins_monro(
            lambda x: np.tanh(x - 5) + rng.normal(), 0, 20_000, **step_size
        )
        return abs(path[-1000:] - 5).max()

    assert error() < 0.1
    assert error(scale=0.1, power=0, check=False) > 0.3  # the noise never dies out
    assert error(scale=0.5, power=2, check=False) > 2  # it stalls on the way
    with pytest.raises(ValueError, match="breaks the Robbins–Monro conditions"):
        error(power=0.5)


def test_every_later_reward_is_discounted():
    assert returns.discounted_returns([1, 2, 4, 8], 0.5).tolist() == [4, 6, 8, 8]


def test_the_lambda_return_weighs_the_n_step_returns():
    one, two, whole = 1 + 0.5 * V[1], 1 + 0.5 * 2 + 0.25 * V[2], 1 + 0.5 * 2 + 0.25 * 4
    expected = 0.2 * one + 0.2 * 0.8 * two + 0.8**2 * whole
    assert returns.lambda_returns([0, 1, 2], [1, 2, 4], V, 0.5, 0.8)[0] == pytest.approx(expected)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(EPISODES, st.floats(0, 1), st.floats(0, 1))
def test_identities_of_an_episode_with_v_fixed(episode, gamma, lam):
    states, rewards = zip(*episode, strict=True)
    discounts = gamma ** np.arange(len(rewards))
    errors = returns.td_errors(states, rewards, V, gamma)
    assert discounts @ errors == pytest.approx(discounts @ rewards - V[states[0]], abs=1e-9)
    forward = returns.forward_view(states, rewards, V, gamma, lam)
    assert returns.backward_view(states, rewards, V, gamma, lam) == pytest.approx(forward, abs=1e-9)
