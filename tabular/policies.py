"""Policies, as tables of probabilities [states, actions]."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from safetensors import SafetensorError
from safetensors.numpy import load_file

from tabular.mdp import Bools, Floats
from tabular.probabilities import sum_to_one


def uniform(available: Bools) -> Floats:
    """Each state's probability, shared evenly among the actions marked True."""
    return available / available.sum(axis=1, keepdims=True)


def greedy(q: ArrayLike, tolerance: float = 0.0) -> Floats:
    """The policy read from Q: the best actions, to within `tolerance`, are equally likely."""
    values = np.asarray(q, np.float64)
    if values.ndim != 2 or np.isnan(values).any():
        raise ValueError("Q must be a table [states, actions] without NaN.")
    return uniform(values >= values.max(axis=1, keepdims=True) - tolerance)


def as_policy(policy: ArrayLike, shape: tuple[int, int]) -> Floats:
    """Check a policy given as one action per state, or as probabilities [states, actions]."""
    states, actions = shape
    try:
        table = np.asarray(policy, np.float64)
    except ValueError:
        raise ValueError("A policy must be a table of numbers with rows of one length.") from None
    if table.shape == (states,):
        table = (table[:, None] == np.arange(actions)).astype(np.float64)
    if table.shape != shape:
        raise ValueError(
            f"The policy has shape {table.shape}, but must hold an action or {actions} "
            f"probabilities for each of {states} states."
        )
    totals = table.sum(axis=1, keepdims=True)
    valid = (table >= 0).all(axis=1) & sum_to_one(table.ravel(), np.arange(states) * actions)
    if not valid.all():
        raise ValueError(
            f"The policy for state {valid.argmin()} is neither an action from 0 to {actions - 1} "
            "nor probabilities that sum to 1."
        )
    return np.ascontiguousarray(table / totals)


def saved_policy(run: str | Path) -> Floats:
    """The greedy policy of the table `q` in a run's `policy.safetensors`."""
    path = Path(run).expanduser()
    file = path / "policy.safetensors" if path.is_dir() else path
    if not file.is_file():
        raise FileNotFoundError(
            f"The policy {str(run)!r} is not uniform, optimal or a run with a policy.safetensors."
        )
    try:
        return greedy(load_file(file)["q"])
    except (SafetensorError, KeyError, TypeError):
        raise ValueError(f"{file} does not hold the table q of a tabular run.") from None
