"""Reading a run's CSV logs, which a spreadsheet may have saved again."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dqn.errors import BadInput

ADVICE = "Save it as UTF-8 CSV with commas, a decimal point and unformatted numbers."


def read_log(path: Path, columns: Sequence[str]) -> np.ndarray:
    """`[columns, rows]`. The first of `columns` is the step. Rows and columns have any order."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        raise BadInput(f"{path.name} is not UTF-8 text. {ADVICE}") from None
    except OSError as error:
        raise BadInput(f"{path.name} cannot be read: {error.strerror}.") from None
    first, *rows = [line for line in lines if line.strip(', \t"')] or [""]
    header = [name.strip().lower() for name in _cells(first)]
    if any(header.count(name) != 1 for name in columns):
        raise BadInput(
            f"{path.name} should begin with a header that names {', '.join(columns)} once each, "
            f"and begins with {first[:60]!r}. {ADVICE}"
        )
    if not rows:
        return np.empty((len(columns), 0))
    wanted = [header.index(name) for name in columns]
    try:
        table = np.loadtxt(rows, delimiter=",", quotechar='"', comments=None, ndmin=2).T
        if len(table) == len(header) and _are_sound(table[wanted]):
            return table[wanted]
    except ValueError:
        pass
    # Row by row, to name the fault, or to find that it is in a column that is not needed.
    parsed = []
    for row in rows:
        cells = _cells(row)
        values = [_number(cells[i]) for i in wanted] if len(cells) == len(header) else [math.nan]
        if not _are_sound(np.array(values)):
            raise BadInput(
                f"{path.name}, line {lines.index(row) + 1}: {row[:60]!r} should hold "
                f"{len(header)} numbers, with a whole one for the step. {ADVICE}"
            )
        parsed.append(values)
    return np.array(parsed).T


def _cells(line: str) -> list[str]:
    try:
        return next(csv.reader([line], skipinitialspace=True))
    except csv.Error:
        return []


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _are_sound(columns: np.ndarray) -> bool:
    return bool(np.isfinite(columns).all() and (columns[0] % 1 == 0).all())
