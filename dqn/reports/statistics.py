"""Statistics over few runs of many tasks (Agarwal et al. 2021), with 95% intervals.

`scores` holds one array for each task, `[seeds]`, and the tasks may differ in their seeds.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

FEWEST_SEEDS = 3  # for an interval
FEW_SEEDS = 5  # up to so many are shown one by one, in place of an interval
RESAMPLES = 2_000
SCORES_AT_ONCE = 2**20  # resampled in one batch, which bounds the memory
UPPER = 0.975

Scores = Sequence[np.ndarray]
Statistic = Callable[[Scores], np.ndarray]  # takes `[..., seeds]` for each task


class Estimate(NamedTuple):
    """The ends are None if there is no interval, and NaN at a curve's points that have none."""

    value: np.ndarray
    low: np.ndarray | None
    high: np.ndarray | None


def mean_over_seeds(values: np.ndarray) -> Estimate:
    """The mean of `[seeds, ...]`, with Student's interval."""
    seeds, mean = len(values), values.mean(axis=0)
    if seeds < FEWEST_SEEDS:
        return Estimate(mean, None, None)
    half = stdtrit(seeds - 1, UPPER) * values.std(axis=0, ddof=1) / np.sqrt(seeds)
    return _unless_zero_width(mean, mean - half, mean + half)


def _unless_zero_width(value: np.ndarray, low: np.ndarray, high: np.ndarray) -> Estimate:
    """Seeds that agree do not show that every seed would, nor by how much others might differ."""
    wide = high - low > 1e-12 * np.abs(value)
    if not wide.any():
        return Estimate(value, None, None)
    return Estimate(value, np.where(wide, low, np.nan), np.where(wide, high, np.nan))


def iqm(scores: Scores) -> np.ndarray:
    """The mean of all runs but the lowest and the highest quarter, each rounded down."""
    runs = np.sort(np.concatenate(scores, axis=-1))
    cut = runs.shape[-1] // 4
    return runs[..., cut : runs.shape[-1] - cut].mean(axis=-1)


def median(scores: Scores) -> np.ndarray:
    return np.median(_task_means(scores), axis=-1)


def mean(scores: Scores) -> np.ndarray:
    return _task_means(scores).mean(axis=-1)


def _task_means(scores: Scores) -> np.ndarray:
    return np.stack([task.mean(axis=-1) for task in scores], axis=-1)


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs above each threshold, with equal weight for each task."""
    total = sum((task[..., None] > thresholds).mean(axis=-2) for task in scores)
    return np.asarray(total) / len(scores)


def improvement(both: Scores) -> np.ndarray:
    """P(X > Y) on a random task, with a tie as a half. `both` is X's tasks and then Y's."""
    return np.mean([_wins(x, y) for x, y in _pairs(both)], axis=0)


def _pairs(both: Scores) -> list[tuple[np.ndarray, np.ndarray]]:
    tasks = len(both) // 2
    return list(zip(both[:tasks], both[tasks:], strict=True))


def _wins(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Mann and Whitney's U over the number of pairs. Ranks give it without listing the pairs."""
    from scipy.stats import rankdata  # slow to import, and one group alone never needs it

    m, n = x.shape[-1], y.shape[-1]
    ranks = rankdata(np.concatenate([x, y], axis=-1), axis=-1)
    return (ranks[..., :m].sum(axis=-1) - m * (m + 1) / 2) / (m * n)


def bootstrap(statistic: Statistic, scores: Scores, seed: int = 0) -> Estimate:
    """A typical score, such as the IQM, with a stratified bootstrap interval.

    A resample never leaves the range of the runs, and three runs often all lie on one side of the
    truth. So the interval also covers Student's, on the bootstrap's standard error.
    """
    value = statistic(scores)
    if min(map(len, scores)) < FEWEST_SEEDS:
        return Estimate(value, None, None)
    draws = _resample(statistic, scores, seed)
    # A task's part in the variance is what its mean explains of it, over the same resamples.
    means = _resample(_task_means, scores, seed)
    covariances = (draws - draws.mean()) @ (means - means.mean(axis=0))
    reach = _reach(scores, covariances**2 / np.where(_vary(scores), means.var(axis=0), np.inf))
    low, high = _percentiles(draws, reach)
    half = reach * draws.std(axis=0)
    return _unless_zero_width(value, np.minimum(low, value - half), np.maximum(high, value + half))


def bootstrap_profile(scores: Scores, thresholds: np.ndarray, seed: int = 0) -> Estimate:
    shares = [(profile([task], thresholds), len(task)) for task in scores]
    return _bootstrap_share(partial(profile, thresholds=thresholds), scores, shares, seed)


def bootstrap_improvement(both: Scores, seed: int = 0) -> Estimate:
    # The share of pairs won varies no more than a share of min(m, n) independent trials does.
    shares = [(_wins(x, y), min(len(x), len(y))) for x, y in _pairs(both)]
    return _bootstrap_share(improvement, both, shares, seed)


def _bootstrap_share(
    statistic: Statistic, scores: Scores, shares: list[tuple[np.ndarray, int]], seed: int
) -> Estimate:
    """The mean of the tasks' `shares`, each of so many trials, with its interval.

    Three wins out of three are three wins in every resample, which would claim certainty. So the
    interval also covers the tasks' Wilson intervals, whose margins add as standard errors do.
    """
    value = statistic(scores)
    if min(map(len, scores)) < FEWEST_SEEDS:
        return Estimate(value, None, None)
    low, high = _percentiles(_resample(statistic, scores, seed), _reach(scores, _vary(scores)))
    margins = [_wilson(share, trials) - share for share, trials in shares]
    below, above = np.linalg.norm(margins, axis=0) / len(shares)
    low, high = np.minimum(low, value - below), np.maximum(high, value + above)
    return Estimate(value, low.clip(0, 1), high.clip(0, 1))  # against rounding


def _wilson(share: np.ndarray, trials: int) -> np.ndarray:
    """Both ends of Wilson's interval for a proportion, `[2, ...]`."""
    k = ndtri(UPPER) ** 2 / trials
    half = np.sqrt(k * share * (1 - share) + k**2 / 4)
    return (share + k / 2 + np.array([-half, half])) / (1 + k)


def _resample(statistic: Statistic, scores: Scores, seed: int) -> np.ndarray:
    """The statistic of each resample: every task's seeds are drawn again, and the tasks stay."""
    rng = np.random.default_rng(seed)
    batch = max(SCORES_AT_ONCE // sum(map(len, scores)), 1)
    sizes = np.diff([*range(0, RESAMPLES, batch), RESAMPLES])
    return np.concatenate(
        [statistic([rng.choice(task, (size, len(task))) for task in scores]) for size in sizes]
    )


def varies(values: np.ndarray) -> bool:
    """By more than rounding."""
    return bool(np.ptp(values) > 1e-12 * np.abs(values).max())


def _vary(scores: Scores) -> np.ndarray:
    return np.array([varies(task) for task in scores])


def _reach(scores: Scores, parts: np.ndarray) -> float:
    """How many of the bootstrap's standard errors a 95% interval needs on each side.

    1.96 is too few for few seeds: resampling shrinks the variance by (n − 1) / n, and treats it
    as known. It is least well known if it comes from few tasks, so the degrees of freedom are
    Welch's, from the tasks' `parts` in it.
    """
    sizes = np.array([len(task) for task in scores])
    weights = parts / parts.sum() if parts.any() else 1 / len(sizes)
    freedom, n = 1 / np.sum(weights**2 / (sizes - 1)), sizes.min()
    return np.sqrt(n / (n - 1)) * stdtrit(freedom, UPPER)


def _percentiles(draws: np.ndarray, reach: float) -> np.ndarray:
    """The expanded percentile interval (Hesterberg 2015)."""
    return np.quantile(draws, [ndtr(-reach), ndtr(reach)], axis=0)
