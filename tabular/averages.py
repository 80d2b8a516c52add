"""Averages and step sizes: estimate ← estimate + α (target − estimate), on its own."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tabular.jit import compiled
from tabular.mdp import Floats


@compiled
def step_size(n: int, scale: float = 1.0, power: float = 1.0) -> float:
    """α = c / n^p for the n-th update, n = 1, 2, …: constant at p = 0, and 1/n at p = 1."""
    if power == 0:
        return scale
    return scale / n if power == 1 else scale * float(n) ** -power


def running_mean(
    samples: Iterable[float], scale: float = 1.0, power: float = 1.0, initial: float = 0.0
) -> Floats:
    """The estimate after each sample. With the default α = 1/n it is their plain mean."""
    estimate, estimates = initial, []
    for n, sample in enumerate(samples, 1):
        estimate += step_size(n, scale, power) * (sample - estimate)
        estimates.append(estimate)
    return np.array(estimates, np.float64)


def recency_weighted_mean(samples: Iterable[float], alpha: float, initial: float = 0.0) -> Floats:
    """The estimates with a constant α, which weighs a sample of age k by α (1 − α)^k."""
    if not 0 < alpha <= 1:
        raise ValueError(f"alpha is {alpha}, but must be above 0 and at most 1.")
    return running_mean(samples, alpha, 0.0, initial)


class Conditions(NamedTuple):
    """Robbins and Monro's conditions on step sizes. Convergence is promised if both hold."""

    sum_diverges: bool  # Σ α = ∞: any starting error can be overcome
    squares_converge: bool  # Σ α² < ∞: the noise dies out

    def __bool__(self) -> bool:
        return self.sum_diverges and self.squares_converge


def robbins_monro_conditions(power: float) -> Conditions:
    """Which conditions α = c / n^p meets: Σ 1/n^p is finite exactly when p > 1."""
    return Conditions(sum_diverges=power <= 1, squares_converge=2 * power > 1)


def robbins_monro(
    noisy: Callable[[float], float],
    start: float,
    steps: int,
    scale: float = 1.0,
    power: float = 0.7,
    check: bool = True,
) -> Floats:
    """Seek the root of an increasing function from noisy readings: x ← x − α noisy(x).

    Returns every iterate, [steps]. `check=False` allows step sizes that need not converge.
    """
    if check and not (scale > 0 and robbins_monro_conditions(power)):
        raise ValueError(
            f"The step size {scale}/n^{power} breaks the Robbins–Monro conditions, which need "
            "a positive scale and a power above 0.5 and at most 1."
        )
    x, iterates = start, np.empty(steps)
    for n in range(1, steps + 1):
        x -= step_size(n, scale, power) * noisy(x)
        iterates[n - 1] = x
    return iterates
