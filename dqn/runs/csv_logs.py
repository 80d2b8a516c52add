"""`episodes.csv` and `evaluations.csv`: rows of numbers, in the order of their steps."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from dqn.files import replacing

logger = logging.getLogger(__name__)

EPISODES = ("step", "return", "length", "seconds")
EVALUATIONS = ("step", "return", "length", "capped", "predicted_q", "discounted_return")


class Table:
    def __init__(self, path: Path, columns: Sequence[str], keep_until: int) -> None:
        """Drop the rows after step `keep_until`, which the resumed run writes again."""
        header = ",".join(columns).encode() + b"\n"
        if keep_until > 0 and not path.exists():
            logger.warning("%s is missing, and starts again at step %d.", path, keep_until)
        with replacing(path) as kept:
            kept.write(header)
            if keep_until > 0 and path.exists():
                with path.open("rb") as old:
                    kept.writelines(line for line in old if _stays(line, keep_until, header))
        self._file = path.open("a", encoding="utf-8", newline="")

    def append(self, rows: Iterable[Sequence[float]]) -> None:
        self._file.writelines(",".join(map(str, row)) + "\n" for row in rows)

    def flush(self, to_disk: bool = False) -> None:
        self._file.flush()
        if to_disk:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def _stays(line: bytes, keep_until: int, header: bytes) -> bool:
    """Only a row that is surely later, or that a crash cut short, is dropped."""
    step = line.partition(b",")[0]
    if not line.endswith(b"\n") or header.strip() in line:
        return False
    return not step.isdigit() or int(step) <= keep_until
