"""Which differences between groups' final scores the seeds support, environment by environment."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from dqn.reports.statistics import FEWEST_SEEDS, varies

ERROR_RATE = 0.05  # of any false claim among all of a section's comparisons
MOST_GROUPS_IN_PAIRS = 6  # with more, only the best is compared with the others


class Difference(NamedTuple):
    ahead: str  # the group with the higher mean
    behind: str
    gap: float
    low: float | None  # None with too few seeds, or if neither group's seeds vary
    high: float | None
    supported: bool


def compare(scores: Mapping[str, Mapping[str, np.ndarray]]) -> dict[str, list[Difference]]:
    """From the scores by task and group to each task's differences, the best group's first."""
    # Bonferroni's correction. Every pair counts, listed or not, because the data chose the best.
    pairs = sum(
        math.comb(sum(len(seeds) >= FEWEST_SEEDS for seeds in groups.values()), 2)
        for groups in scores.values()
    )
    return {task: _of_task(groups, ERROR_RATE / max(pairs, 1)) for task, groups in scores.items()}


def _of_task(groups: Mapping[str, np.ndarray], level: float) -> list[Difference]:
    ranked = sorted(groups, key=lambda group: -groups[group].mean())
    return [
        Difference(x, y, *_test(groups[x], groups[y], level))
        for x, y in itertools.combinations(ranked, 2)
        if len(ranked) <= MOST_GROUPS_IN_PAIRS or x == ranked[0]
    ]


def _test(
    x: np.ndarray, y: np.ndarray, level: float
) -> tuple[float, float | None, float | None, bool]:
    """The gap between the means, Welch's interval for it, and whether chance is ruled out."""
    sizes = np.array([len(x), len(y)])
    gap = float(x.mean() - y.mean()) if varies(np.array([x.mean(), y.mean()])) else 0.0
    if sizes.min() < FEWEST_SEEDS:
        return gap, None, None, False
    if not (varies(x) or varies(y)):
        # With no spread there is no t. Only two of the ways to deal out the scores look like this.
        return gap, None, None, gap > 0 and 2 / math.comb(len(x) + len(y), len(x)) <= level
    variances = np.array([x.var(ddof=1), y.var(ddof=1)]) / sizes
    freedom = 1 / np.sum((variances / variances.sum()) ** 2 / (sizes - 1))
    half = float(stdtrit(freedom, 1 - level / 2) * np.sqrt(variances.sum()))
    return gap, gap - half, gap + half, gap > half
