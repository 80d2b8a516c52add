"""`episodes.csv` and `evaluations.csv`: rows of numbers, which a spreadsheet may have re-saved."""

import csv
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from dqn.errors import BadInput
from dqn.files import replacing

logger = logging.getLogger(__name__)

EPISODES = ("step", "return", "length", "seconds")
EVALUATIONS = ("step", "return", "length", "capped", "predicted_q", "discounted_return")
COLUMNS = {"episodes.csv": EPISODES, "evaluations.csv": EVALUATIONS}
_STEP = re.compile(r"([0-9]{1,18})(\.0*)?")  # not 1.23E+06, which may have been rounded


class CsvLog:
    def __init__(self, path: Path, keep_until: int) -> None:
        """Drop the rows after step `keep_until`, which the resumed run writes again."""
        if keep_until > 0 and not path.exists():
            logger.warning("%s is missing, and starts again at step %d.", path, keep_until)
        with replacing(path) as file:
            file.write(_line(COLUMNS[path.name]).encode())
            file.writelines(_line(row).encode() for row in _rows_until(path, keep_until))
        self._file = path.open("a", encoding="utf-8", newline="")

    def append(self, rows: Iterable[Sequence[float]]) -> None:
        self._file.writelines(map(_line, rows))

    def flush(self, to_disk: bool = False) -> None:
        self._file.flush()
        if to_disk:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def check(path: Path, keep_until: int) -> None:
    """Refuse a log from which a resume could not keep every row up to that step."""
    for _ in _rows_until(path, keep_until):
        pass


def _line(row: Sequence[object]) -> str:
    return ",".join(map(str, row)) + "\n"


def _rows_until(path: Path, step: int) -> Iterator[list[str]]:
    if step == 0 or not path.exists():
        return
    columns = COLUMNS[path.name]
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from _parse(file, columns, step)
    except (ValueError, OSError, csv.Error) as error:
        cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else error
        raise BadInput(
            f"{path} cannot be continued: {cause}. Save it as UTF-8 CSV with commas, unformatted "
            f"numbers and only the columns {', '.join(columns)}. Or move it away, to begin anew."
        ) from None


def _parse(lines: Iterable[str], columns: Sequence[str], until: int) -> Iterator[list[str]]:
    """The rows up to that step, with their cells in the order of `columns`."""
    order: list[int] = []
    for number, line in enumerate(lines, 1):
        if order and "\0" in line:  # a power cut leaves zeros, but only after the last checkpoint
            continue
        line_cells = next(csv.reader([line], skipinitialspace=True)) if '"' in line else None
        cells = [cell.strip() for cell in line_cells or line.split(",")]
        if not any(cells):
            continue
        if cells[0][:1].isalpha() and {*columns} <= {*(names := [c.lower() for c in cells])}:
            if len(names) > len(columns):
                raise ValueError("it has a column that the run would not fill")
            order = [names.index(column) for column in columns]
        elif not order:
            raise ValueError(f"line {number} should name the columns, and is {line.strip()[:60]!r}")
        elif len(cells) == len(columns) and (step := _STEP.fullmatch(cells[order[0]])):
            if int(step[1]) <= until:
                row = [step[1], *(cells[index] for index in order[1:])]
                yield row if _are_numbers(row) else _refuse(number, line)
        elif line.endswith("\n") or len(cells) >= len(columns):  # else a crash cut it short
            _refuse(number, line)


def _are_numbers(cells: list[str]) -> bool:
    try:
        return bool(list(map(float, cells)))
    except ValueError:
        return False


def _refuse(number: int, line: str) -> NoReturn:
    raise ValueError(f"line {number} should be a row of numbers, and is {line.strip()[:60]!r}")
