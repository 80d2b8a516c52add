"""Learning curves: one run's, and the mean of several."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dqn.reports.logs import read_log
from dqn.reports.statistics import Estimate, mean_over_seeds

WINDOWS = 50
FEW_EPISODES, FEW_WINDOWS = 500, 20  # a window of one or two episodes would be mostly noise
KINDS = ("steps", "seconds", "evaluation")  # training by steps and by wall time, and evaluation


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray


class Band(NamedTuple):
    x: np.ndarray
    y: Estimate


def training_curves(directory: Path, budget: int) -> dict[str, Curve]:
    """The mean return of the episodes that ended in each of some equal spans of steps."""
    steps, returns, seconds = read_log(directory / "episodes.csv", ("step", "return", "seconds"))
    count = FEW_WINDOWS if len(steps) < FEW_EPISODES else WINDOWS
    windows = np.clip((steps - 1) * count // budget, 0, count - 1)
    filled, (returns, seconds) = _means_by(windows, returns, seconds)
    middles = (filled + 0.5) * budget / count
    times, (timed,) = _means_by(seconds.round(3), returns)  # a compiled loop's rows share a time
    return {"steps": Curve(middles, returns), "seconds": Curve(times, timed)}


def evaluation_curves(directory: Path, budget: int) -> dict[str, Curve]:
    steps, (returns,) = _means_by(*read_log(directory / "evaluations.csv", ("step", "return")))
    return {"evaluation": Curve(steps, returns)}


def _means_by(keys: np.ndarray, *columns: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    distinct, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return distinct, [np.bincount(which, column) / counts for column in columns]


def mean_curve(seeds: Sequence[Sequence[Curve]]) -> Band | None:
    """Over the span that every run covers, so that each point has all the seeds behind it."""
    curves = [curve for runs in seeds for curve in runs]
    if not curves:
        return None
    start, stop = max(curve.x[0] for curve in curves), min(curve.x[-1] for curve in curves)
    if start > stop:
        return None
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    x = x[(start <= x) & (x <= stop)]
    if len(x) > WINDOWS:
        x = np.linspace(start, stop, WINDOWS)
    y = [np.mean([np.interp(x, *curve) for curve in runs], axis=0) for runs in seeds]
    return Band(x, mean_over_seeds(np.array(y)))
