"""Reading a run's CSV logs, which a spreadsheet may have saved again."""

import csv
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from dqn.errors import BadInput

BLANK = ', \t\n"'
ADVICE = "Save it as UTF-8 CSV with commas, a decimal point and unformatted numbers."


def read_log(path: Path, columns: Sequence[str]) -> np.ndarray:
    """`[columns, rows]`. The first of `columns` is the step. Rows and columns have any order."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = ((n, line.strip()) for n, line in enumerate(file, 1) if line.strip(BLANK))
            above, first = next(lines, (0, ""))
            header = [name.strip().lower() for name in _cells(first)]
            if any(header.count(name) != 1 for name in columns):
                raise BadInput(
                    f"{path.name} should begin with a header that names {', '.join(columns)} once "
                    f"each, and begins with {first[:60]!r}. {ADVICE}"
                )
            wanted = [header.index(name) for name in columns]
            with suppress(ValueError, Warning):
                if _are_sound(table := _quickly(path, above, len(header), wanted)):
                    return table
            # Slowly, for a log that is not as a run writes it.
            rows = [_row(f"{path.name}, line {n}", line, len(header), wanted) for n, line in lines]
            return np.reshape(rows, (-1, len(columns))).T
    except UnicodeError:
        raise BadInput(f"{path.name} is not UTF-8 text. {ADVICE}") from None
    except OSError as error:
        raise BadInput(f"{path.name} cannot be read: {error.strerror}.") from None


def same_episodes(first: Path, second: Path) -> bool:
    """Whether two runs are known to have played the same training episodes, at whatever speed."""
    try:
        logs = [read_log(run / "episodes.csv", ("step", "return")) for run in (first, second)]
    except BadInput:
        return False
    one, other = (log[:, np.lexsort(log)] for log in logs)
    return np.array_equal(one, other)


def _quickly(path: Path, above: int, length: int, wanted: list[int]) -> np.ndarray:
    # Parsing floats is most of a large report's time, so as few cells as possible are floats.
    kinds = dict.fromkeys(wanted, "f8") | {wanted[0]: "i8"}
    dtype = np.dtype([(str(index), kinds.get(index, "U1")) for index in range(length)])
    with warnings.catch_warnings(action="error"):  # NumPy only warns of some faults
        table = np.loadtxt(
            path, dtype, comments=None, delimiter=",", skiprows=above, ndmin=1, encoding="utf-8"
        )
    return np.array([table[str(index)] for index in wanted], float)


def _row(place: str, line: str, length: int, wanted: list[int]) -> np.ndarray:
    cells = _cells(line)
    with suppress(ValueError):
        if len(cells) == length and _are_sound(row := np.array([float(cells[i]) for i in wanted])):
            return row
    raise BadInput(
        f"{place}: {line[:60]!r} should hold {length} numbers, with a whole one for the step. "
        f"{ADVICE}"
    )


def _cells(line: str) -> list[str]:
    try:
        return next(csv.reader([line], skipinitialspace=True))
    except csv.Error:
        return []


def _are_sound(columns: np.ndarray) -> bool:
    return bool(np.isfinite(columns).all() and (columns[0].round() == columns[0]).all())
