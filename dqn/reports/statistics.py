"""Statistics over few runs of many tasks (Agarwal et al. 2021), with 95% intervals.

`scores` holds one array for each task, `[seeds]`, and the tasks may differ in their seeds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

FEWEST_SEEDS = 3  # for an interval
RESAMPLES = 2_000
UPPER = 0.975

Scores = Sequence[np.ndarray]
Statistic = Callable[[Scores], np.ndarray]  # takes `[..., seeds]` for each task


class Estimate(NamedTuple):
    value: np.ndarray
    low: np.ndarray | None  # None where there are too few seeds
    high: np.ndarray | None


def mean_over_seeds(values: np.ndarray) -> Estimate:
    """The mean of `[seeds, ...]`, with Student's interval."""
    seeds, mean = len(values), values.mean(axis=0)
    if seeds < FEWEST_SEEDS:
        return Estimate(mean, None, None)
    half = stdtrit(seeds - 1, UPPER) * values.std(axis=0, ddof=1) / np.sqrt(seeds)
    return Estimate(mean, mean - half, mean + half)


def iqm(scores: Scores) -> np.ndarray:
    """The mean of all runs but the lowest and the highest quarter, each rounded down."""
    runs = np.sort(np.concatenate(scores, axis=-1))
    cut = runs.shape[-1] // 4
    return runs[..., cut : runs.shape[-1] - cut].mean(axis=-1)


def median(scores: Scores) -> np.ndarray:
    return np.median([task.mean(axis=-1) for task in scores], axis=0)


def mean(scores: Scores) -> np.ndarray:
    return np.mean([task.mean(axis=-1) for task in scores], axis=0)


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs above each threshold, with equal weight for each task."""
    total = sum((task[..., None] > thresholds).mean(axis=-2) for task in scores)
    return np.asarray(total) / len(scores)


def improvement(both: Scores) -> np.ndarray:
    """P(X > Y) on a random task, with a tie as a half. `both` is X's tasks and then Y's."""
    tasks = len(both) // 2
    signs = [
        np.sign(x[..., :, None] - y[..., None, :]).mean(axis=(-2, -1))
        for x, y in zip(both[:tasks], both[tasks:], strict=True)
    ]
    return (1 + np.mean(signs, axis=0)) / 2


def bootstrap(statistic: Statistic, scores: Scores, seed: int = 0) -> Estimate:
    """The stratified bootstrap: each task's seeds are drawn again, and the tasks stay.

    The plain 2.5th and 97.5th percentiles are too close for few seeds: resampling shrinks the
    variance by (n − 1) / n, and treats it as known. These are moved out to undo both, as in the
    expanded percentile interval (Hesterberg 2015).
    """
    sizes = [len(task) for task in scores]
    if (n := min(sizes)) < FEWEST_SEEDS:
        return Estimate(statistic(scores), None, None)
    rng = np.random.default_rng(seed)
    draws = statistic([rng.choice(task, (RESAMPLES, len(task))) for task in scores])
    tail = ndtr(-np.sqrt(n / (n - 1)) * stdtrit(sum(sizes) - len(sizes), UPPER))
    low, high = np.quantile(draws, [tail, 1 - tail], axis=0)
    return Estimate(statistic(scores), low, high)
