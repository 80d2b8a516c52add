"""Other people's Atari figures. Each file names its source."""

import csv
from functools import cache
from pathlib import Path

import numpy as np

from dqn.reports.curves import Band
from dqn.reports.statistics import Estimate, Scores

STEPS_PER_MILLION_FRAMES = 250_000
ATARI_5 = {  # Aitchison et al. 2023
    "BattleZone": 0.3820,
    "DoubleDunk": 0.0679,
    "NameThisGame": 0.3108,
    "Phoenix": 0.1241,
    "Qbert": 0.0805,
}


@cache
def _rows(name: str) -> list[list[str]]:
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return list(csv.reader(line for line in lines if not line.startswith("#")))[1:]


@cache
def random_and_human() -> dict[str, tuple[float, float]]:
    return {game: (float(low), float(high)) for game, low, high in _rows("atari_scores.csv")}


def dqn_curve(game: str, steps: int) -> Band | None:
    """Dopamine's DQN under the sticky protocol, up to `steps`: the mean, lowest and highest run."""
    rows = [row[1:] for row in _rows("dopamine_dqn.csv") if row[0] == game]
    millions, *scores = np.array(rows, float).reshape(-1, 4).T
    middles = (millions - 0.5) * STEPS_PER_MILLION_FRAMES
    within = middles <= steps
    return Band(middles[within], Estimate(*(s[within] for s in scores))) if within.any() else None


def atari_5(scores: Scores) -> np.ndarray:
    """The median of all 57 games that the normalised scores of `ATARI_5`'s games predict."""
    logs = [
        weight * np.log10(1 + np.maximum(100 * task.mean(axis=-1), 0))
        for weight, task in zip(ATARI_5.values(), scores, strict=True)
    ]
    return (10 ** np.sum(logs, axis=0) - 1) / 100
