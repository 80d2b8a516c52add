"""The median stopping rule: end a trial whose best score so far is below the others' median.

The search leaves the medians in the trial's directory, and the trial stops itself. It thus ends at
an evaluation, as a finished run, however fast it is and whatever becomes of the search.
"""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from dqn.errors import BadInput
from dqn.files import write_text
from dqn.settings import Config

if TYPE_CHECKING:
    from dqn.runs.callbacks import Callback, Event

Curve = dict[int, float]  # scores by their steps

FILE = "prune_below.json"
LEAST_TRIALS = 4  # for a median
GRACE = 1 / 3  # the share of its steps in which no trial is judged
_CURVE = TypeAdapter(Curve)


def medians(curves: Sequence[Curve], config: Config) -> Curve:
    """At each step where a trial is judged. `curves` are those of the trials that have ended."""
    scores = defaultdict(list)
    if every := config.eval.every:
        for curve in curves:
            for step, score in curve.items():
                due = step // every * every  # a run evaluates at the next multiple of num_envs
                if GRACE * config.steps <= due < config.steps:
                    scores[due].append(score)
    return {step: median(s) for step, s in sorted(scores.items()) if len(s) >= LEAST_TRIALS}


def leave(directory: Path, least: Curve) -> None:
    """Without any medians, the run is left to finish."""
    if least:
        write_text(directory / FILE, _CURVE.dump_json(least).decode() + "\n")
    else:
        (directory / FILE).unlink(missing_ok=True)


def callbacks(directory: Path) -> list["Callback"]:
    """For the run in `directory`. There is none unless a search has left its medians there."""
    path = directory / FILE
    if not path.exists():
        return []
    try:
        least = _CURVE.validate_json(path.read_bytes())
    except ValidationError:
        raise BadInput(f"{path} is damaged. Delete it, and the trial runs to its end.") from None

    def prune(event: "Event") -> None:
        if event.evaluation is not None:
            passed = [step for step in least if step <= event.step]
            if passed and max(read_curve(directory).values()) < least[max(passed)]:
                event.stop()

    return [prune]


def read_curve(directory: Path) -> Curve:
    path, returns = directory / "evaluations.csv", defaultdict(list)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                returns[int(row["step"])].append(float(row["return"]))
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        raise BadInput(f"{path} cannot be read: {error}") from None
    return {step: fmean(scores) for step, scores in returns.items()}
