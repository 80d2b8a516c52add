"""Learning curves: one run's, and the mean of several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dqn.reports.logs import read_log
from dqn.reports.statistics import Estimate, mean_over_seeds
from dqn.runs.catalog import Entry

WINDOWS = 50
FEW_EPISODES, FEW_WINDOWS = 500, 20  # a window of one or two episodes would be mostly noise
BLOCK = 100  # episodes in each later row of a compiled tabular run's log
FIRST_EPISODES = 10  # of a run, whose returns stand for an untrained agent's
KINDS = ("steps", "seconds", "evaluation")  # training by steps and by wall time, and evaluation


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    held: bool = False  # its run stopped early, and keeps its last value from there on
    untrained: float | None = None  # the mean return of its first training episodes


class Band(NamedTuple):
    x: np.ndarray
    y: Estimate
    seeds: np.ndarray | None = None  # [seeds, x]: the curves that `y` is the mean of


def stopped_early(run: Entry) -> bool:
    return 0 < run.steps < run.target_steps


def training_curves(run: Entry) -> dict[str, Curve]:
    """The mean return of the episodes that ended in each of some equal spans of steps."""
    log = read_log(run.directory / "episodes.csv", ("step", "return", "length", "seconds"))
    steps, returns, lengths, seconds = log[:, log[0].argsort(kind="stable")]
    episodes, held = _episodes_in_rows(steps, lengths), stopped_early(run)
    untrained = float(returns[:FIRST_EPISODES].mean()) if len(returns) else None
    end = run.steps if held else run.target_steps
    count = FEW_WINDOWS if episodes.sum() < FEW_EPISODES else WINDOWS
    windows = np.clip((steps - 1) * count // end, 0, count - 1)
    filled, episodes, (returns, seconds) = _means_by(windows, episodes, returns, seconds)
    middles = (filled + 0.5) * end / count
    # A compiled loop's rows share a time.
    times, _, (timed,) = _means_by(seconds.round(3), episodes, returns)
    return {"steps": Curve(middles, returns, held, untrained), "seconds": Curve(times, timed, held)}


def _episodes_in_rows(steps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """How many episodes each row is the mean of. The log does not say, but its steps show it.

    With one environment, the steps since the row before are the sum of the row's lengths. With
    several, they fit only a few rows and by chance, and every row is one episode.
    """
    gaps = np.diff(steps, prepend=0)
    blocks = np.isclose(gaps, BLOCK * lengths, rtol=0.05)  # a spreadsheet may have rounded
    one_environment = np.count_nonzero(blocks | (gaps == lengths)) > 0.9 * len(steps)
    return np.where(blocks & one_environment, BLOCK, 1)


def evaluation_curves(run: Entry) -> dict[str, Curve]:
    steps, returns = read_log(run.directory / "evaluations.csv", ("step", "return"))
    steps, _, (returns,) = _means_by(steps, np.ones(len(steps)), returns)
    return {"evaluation": Curve(steps, returns, stopped_early(run))}


def _means_by(
    keys: np.ndarray, weights: np.ndarray, *columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """The distinct keys, each one's weight, and each column's weighted means."""
    distinct, which = np.unique(keys, return_inverse=True)
    totals = np.bincount(which, weights)
    return distinct, totals, [np.bincount(which, weights * column) / totals for column in columns]


def mean_curve(seeds: Sequence[Sequence[Curve]], smooth: int = 1) -> Band | None:
    """Over the span that every run covers, so that each point has all the seeds behind it."""
    curves = [curve for runs in seeds for curve in runs]
    if not curves:
        return None
    start, latest = max(curve.x[0] for curve in curves), max(curve.x[-1] for curve in curves)
    stop = min(latest if curve.held else curve.x[-1] for curve in curves)
    if start > stop:
        return None
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    x = x[(start <= x) & (x <= stop)]
    if len(x) > WINDOWS:
        x = np.linspace(start, stop, WINDOWS)
    y = [np.mean([np.interp(x, curve.x, curve.y) for curve in runs], axis=0) for runs in seeds]
    smoothed = _moving_average(np.array(y), smooth)
    return Band(x, mean_over_seeds(smoothed), smoothed)


def _moving_average(curves: np.ndarray, width: int) -> np.ndarray:
    """Centred, and narrower towards the ends, so that it shifts no curve and keeps both ends."""
    points = np.arange(curves.shape[1])
    distance = np.abs(points[:, None] - points)
    room = np.minimum(points, points[::-1])[:, None]
    # An even width takes half of each outermost point.
    weights = np.clip((width + 1) / 2 - distance, 0, 1) * (distance <= room)
    return curves @ (weights / weights.sum(axis=1, keepdims=True)).T
