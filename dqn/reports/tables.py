"""A section's results as rows, and rows as CSV."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dqn.reports.curves import Band
from dqn.reports.results import Results
from dqn.reports.statistics import Estimate, mean_over_seeds
from dqn.text import printable

Row = dict[str, Any]

_SECTION, _INTERVAL = ("protocol", "budget"), ("low", "high")
COLUMNS = {
    "scores": (
        *(*_SECTION, "group", "env", "seeds", "score", *_INTERVAL),
        *("human_normalised", "human_normalised_low", "human_normalised_high"),
    ),
    "differences": (*_SECTION, "env", "group", "over", "difference", *_INTERVAL, "supported"),
    "aggregates": (*_SECTION, "group", "scale", "envs", "statistic", "value", *_INTERVAL),
    "improvement": (*_SECTION, "group", "over", "probability", *_INTERVAL),
    "profiles": (*_SECTION, "group", "scale", "threshold", "share", *_INTERVAL),
    "curves": (*_SECTION, "group", "env", "curve", "x", "mean", *_INTERVAL),
    "settings": (*_SECTION, "group", "key", "value"),
    "runs": (
        *("run", "state", "env", "agent", "seed", "protocol", "steps", "budget", "score"),
        *("seconds", "hardware", "source", "group", "left_out", "env_hash"),
    ),
}


def tables_of(results: Results) -> dict[str, list[Row]]:
    section = results.section
    tables: dict[str, list[Row]] = {name: [] for name in COLUMNS if name != "runs"}
    for name, *cells in _cells(results):
        values = (section.protocol, section.budget, *cells)
        tables[name].append(dict(zip(COLUMNS[name], values, strict=True)))
    return tables


def _cells(results: Results) -> Iterator[tuple[Any, ...]]:
    """Each row's table, and its cells after the section's."""
    section, scale = results.section, results.scale
    for task in section.tasks:
        for group in section.groups:
            if (scores := results.scores.get((group, task))) is not None:
                human = results.normalised.get((group, task)) if section.protocol else None
                scaled = [None] * 3 if human is None else _plain(mean_over_seeds(human))
                yield "scores", group, task, len(scores), *_plain(mean_over_seeds(scores)), *scaled
    for task, pairs in results.differences.items():
        yield from (("differences", task, *pair) for pair in pairs)
    for name, estimates in results.aggregates.items():
        for group, estimate in estimates.items():
            yield "aggregates", group, scale, len(results.shared_tasks), name, *_plain(estimate)
    for pair, estimate in results.improvements.items():
        yield "improvement", *pair, *_plain(estimate)
    for group, band in results.profiles.items():
        yield from (("profiles", group, scale, *point) for point in _points(band))
    for kind, bands in results.curves.items():
        for cell, band in bands.items():
            yield from (("curves", *cell, kind, *point) for point in _points(band))
    for group, settings in section.settings.items():
        yield from (("settings", group, *item) for item in settings.items())


def _plain(estimate: Estimate) -> list[Any]:
    """As Python's numbers, with None for each end that is missing."""
    parts = (np.asarray(part, float) for part in estimate)
    return [np.where(np.isnan(part), np.array(None), part).tolist() for part in parts]


def _points(band: Band) -> Iterator[tuple[Any, ...]]:
    parts = [part or [None] * len(band.x) for part in _plain(band.y)]
    return zip(band.x.tolist(), *parts, strict=True)


def write_csv(path: Path, columns: tuple[str, ...], rows: list[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        writer.writerows([_inert(row[column]) for column in columns] for row in rows)


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe comes first."""
    if not isinstance(cell, str):
        return cell
    return "'" + printable(cell) if cell.lstrip().startswith(tuple("=+-@")) else printable(cell)
