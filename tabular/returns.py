"""Returns, TD errors and the two views of TD(λ), for one whole episode with V held fixed.

`states` holds the state before each reward, and the episode terminates after the last.
"""

from collections.abc import Sequence

import numpy as np

from tabular.mdp import Floats


def discounted_returns(rewards: Sequence[float], gamma: float) -> Floats:
    """G_t = r_t + γ G_{t+1}, for every step t."""
    returns = np.array(rewards, np.float64)
    for t in reversed(range(len(returns) - 1)):
        returns[t] += gamma * returns[t + 1]
    return returns


def _next_values(states: Sequence[int], rewards: Sequence[float], v: Floats) -> Floats:
    if len(states) != len(rewards):
        raise ValueError(f"There are {len(states)} states for {len(rewards)} rewards.")
    return np.append(v[list(states[1:])], 0.0)


def td_errors(states: Sequence[int], rewards: Sequence[float], v: Floats, gamma: float) -> Floats:
    """δ_t = r_t + γ V(s_{t+1}) − V(s_t). Discounted, they sum to G − V(s)."""
    return gamma * _next_values(states, rewards, v) + rewards - v[list(states)]


def lambda_returns(
    states: Sequence[int], rewards: Sequence[float], v: Floats, gamma: float, lam: float
) -> Floats:
    """Gλ_t = r_t + γ [(1 − λ) V(s_{t+1}) + λ Gλ_{t+1}], the λ-weighted mean of n-step returns."""
    own_part = gamma * (1 - lam) * _next_values(states, rewards, v) + rewards
    return discounted_returns(own_part.tolist(), gamma * lam)


def forward_view(
    states: Sequence[int], rewards: Sequence[float], v: Floats, gamma: float, lam: float
) -> Floats:
    """Offline TD(λ)'s change to V, per unit of α: each visit looks ahead to its λ-return."""
    errors = lambda_returns(states, rewards, v, gamma, lam) - v[list(states)]
    return np.bincount(states, errors, len(v)).astype(np.float64)


def backward_view(
    states: Sequence[int], rewards: Sequence[float], v: Floats, gamma: float, lam: float
) -> Floats:
    """The same change, found by handing each TD error back along accumulating traces."""
    change, traces = np.zeros(len(v)), np.zeros(len(v))
    for state, delta in zip(states, td_errors(states, rewards, v, gamma), strict=True):
        traces *= gamma * lam
        traces[state] += 1
        change += delta * traces
    return change
