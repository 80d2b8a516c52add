"""Reading a CSV file of samples, as a program, a spreadsheet or a person wrote it."""

import csv
import math
import mmap
import re
import weakref
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cached_property, lru_cache, partial
from itertools import islice, starmap
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple, TextIO
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from tabular.spaces import MAX_ENTRIES, check_table_size


class Sample(NamedTuple):
    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool
    truncated: bool


COLUMNS = Sample._fields
_Row = tuple[int, int, float, int, bool, bool]  # a `Sample` takes far longer to make
_RECORD = np.dtype(list(Sample.__annotations__.items()))
_BLOCK = 2**14  # rows in memory at a time
_REMEMBERED_CELLS = 256  # most files repeat a few flags and rewards
_REQUIRED, _FLAGS = COLUMNS[:4], COLUMNS[4:]
_SEPARATORS = ",;\t| "
_TITLE_ROWS = 50  # how far down the header may be
_SMALL_TABLE, _ENTRIES_PER_ROW = 100_000, 100  # a table past both is out of proportion to its file
_BOOLEANS = {
    **dict.fromkeys(["1", "1.0", "true", "t", "yes", "y"], True),
    **dict.fromkeys(["0", "0.0", "false", "f", "no", "n", ""], False),
}
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?")
_ZERO_OR_ONE = re.compile(r"[01]([.,]0*)?(e[-+]?0+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class _Labels:
    """The states, or the actions, of a file: whole numbers, or names in order of appearance."""

    def __init__(self, kind: str, match_case: bool | None) -> None:
        self.kind, self._match_case = kind, match_case
        self.count = 0
        self.names: list[str] = []
        self._indices: dict[str, int] = {}
        self._spellings: dict[str, str] = {}  # the first of each label, whatever its letter case

    def index(self, column: str, cell: str) -> int:
        if cell not in self._indices:
            first = self._spellings.setdefault(normalize("NFKC", cell).casefold(), cell)
            if first != cell and normalize("NFC", first) == normalize("NFC", cell):
                self._indices[cell] = self._indices[first]  # one accent, encoded in two ways
            elif first == cell or self._match_case:
                self._indices[cell] = self._add(column, cell)
            elif self._match_case is None:
                raise ValueError(
                    f"{column} is {cell!r}, and an earlier {self.kind} is {first!r}; pass "
                    "match_case=True if they are two, or match_case=False if they are one"
                )
            else:
                self._indices[cell] = self._indices[first]
            self.count = max(self.count, self._indices[cell] + 1)
        return self._indices[cell]

    def _add(self, column: str, cell: str) -> int:
        if cell.casefold() in _MISSING:
            raise ValueError(f"{column} is missing")
        if min(cell) < " ":  # unseen, it would make two labels of one
            raise ValueError(f"{column} is {cell!r}, which holds a control character")
        numeric = _NUMBER.fullmatch(cell.casefold()) is not None
        if self.count and numeric == bool(self.names):  # most likely a slip of the finger
            earlier = "names" if self.names else "numbers"
            raise ValueError(f"{column} is {cell!r}, but the {self.kind}s before it are {earlier}")
        if not numeric:
            self.names.append(cell)
            return len(self.names) - 1
        whole = re.fullmatch(r"\+?(\d+)([.,]00?)?", cell)
        if not whole or int(whole[1]) >= MAX_ENTRIES:
            raise ValueError(f"{column} is {cell!r}, not a whole number from 0 to {MAX_ENTRIES:,}")
        return int(whole[1])


class _Records:
    """Parsed rows. Full blocks go to a temporary file, so that memory does not grow with them."""

    def __init__(self, rows: Iterator[_Row]) -> None:
        self._file: IO[bytes] | None = None
        self._stored = 0  # bytes
        while len(block := np.fromiter(islice(rows, _BLOCK), _RECORD)) == _BLOCK:
            self._store(block.tobytes())
        self._rest = block
        self.count = self._stored // _RECORD.itemsize + len(block)

    def _store(self, data: bytes) -> None:
        if self._file is None:
            self._file = TemporaryFile()  # noqa: SIM115 (it lasts as long as this object)
            weakref.finalize(self, self._file.close)
        self._stored += self._file.write(data)
        self._file.flush()

    def __iter__(self) -> Iterator[NDArray[np.void]]:
        size = _BLOCK * _RECORD.itemsize
        for start in range(0, self._stored, size):
            assert self._file is not None
            # Threads and forked processes would share a position in the file; a map has none.
            with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                data = mapped[start : start + size]
            yield np.frombuffer(data, _RECORD)
        if len(self._rest):
            yield self._rest


class Samples:
    """A checked samples file. It is parsed once, and can be iterated over any number of times.

    `states` and `actions` list the file's labels, so that `states[i]` names row i of a table.
    For numbered labels, `shape` gives (states, actions) where the file lacks the last ones.
    `decimal` is "." or ",", for a reward such as 1,000 that can be read in two ways.
    `match_case` says whether labels such as `A` and `a` differ, for a file that has both.
    """

    def __init__(
        self,
        path: str | Path,
        shape: tuple[int, int] | None = None,
        decimal: str | None = None,
        match_case: bool | None = None,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal is {decimal!r}, but must be '.' or ','.")
        self.path, self._decimal = Path(path), decimal
        self._states, self._actions = _Labels("state", match_case), _Labels("action", match_case)
        self._rows = self._records.count
        if not self._rows:
            raise ValueError(f"{self.path} has a header but no samples.")
        found = self._states.count, self._actions.count
        self.shape = shape or found
        for labels, size in zip([self._states, self._actions], self.shape, strict=True):
            if labels.count > size or (labels.names and labels.count != size):
                raise ValueError(f"{self.path} has {labels.count} {labels.kind}s, not {size}.")
        check_table_size(*self.shape)
        if not shape and math.prod(found) > max(_SMALL_TABLE, _ENTRIES_PER_ROW * self._rows):
            raise ValueError(
                f"{self.path} has {self._rows:,} rows, but would need a table of {found[0]:,} "
                f"states × {found[1]:,} actions. Number them from 0 without gaps, or pass "
                f"shape={found} if the table is that large."
            )
        self.states = self._states.names or range(self.shape[0])
        self.actions = self._actions.names or range(self.shape[1])

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[Sample]:
        for block in self._records:
            yield from starmap(Sample, block.tolist())

    def blocks(self) -> Iterator[list[NDArray[Any]]]:
        """Some thousands of samples at a time, as a new array for each of `COLUMNS`."""
        for block in self._records:
            yield [block[column].copy() for column in COLUMNS]

    def __getstate__(self) -> dict[str, Any]:
        """An open file cannot be pickled, so a copy parses the samples again if it needs them."""
        return {name: value for name, value in vars(self).items() if name != "_records"}

    @cached_property
    def _records(self) -> _Records:
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                return _Records(self._read(file))
        except UnicodeDecodeError:
            raise ValueError(f"{self.path} is not UTF-8 text; save it as CSV UTF-8.") from None

    def _read(self, file: TextIO) -> Iterator[_Row]:
        header_row, separator, header, titles = self._find_header(file)
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        # Without `terminated`, any yes/no column may be what marks the ends of episodes.
        unused = [i for i, name in enumerate(header) if name not in COLUMNS]
        answered = {} if "terminated" in header else dict.fromkeys(unused, False)
        try:
            _check_header(header, titles)
            yield from self._parse(reader, header, separator, answered)
        except UnicodeDecodeError:
            raise
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{self.path}, row {header_row + reader.line_num}: {error}.") from None
        if flags := [repr(titles[i]) if titles[i] else str(i + 1) for i in answered if answered[i]]:
            raise ValueError(
                f"{self.path} has no column terminated, and its yes/no column {' and '.join(flags)}"
                " would be ignored. Name it terminated if it marks the ends of episodes. If not, "
                "remove it or add an empty column terminated."
            )

    def _find_header(self, file: TextIO) -> tuple[int, str, list[str], list[str]]:
        """The first row that names most of the columns: its number, separator, names and cells."""
        for number, line in enumerate(islice(file, _TITLE_ROWS), 1):
            for separator in _SEPARATORS:
                row = csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)
                titles = [cell.strip() for cell in next(row, [])]
                header = [re.sub(r"[\s_-]*", "", title).casefold() for title in titles]
                header = [name.replace("nextstate", "next_state") for name in header]
                # A title can hold a few of the words, so between spaces it takes all four.
                if len(set(header) & set(_REQUIRED)) >= (4 if separator == " " else 3):
                    while not header[-1]:
                        header.pop()
                    return number, separator, header, titles
        raise ValueError(f"{self.path} has no header row with the columns {', '.join(_REQUIRED)}.")

    def _parse(
        self,
        rows: Iterator[list[str]],
        header: list[str],
        separator: str,
        answered: dict[int, bool],
    ) -> Iterator[_Row]:
        """This loop takes most of a large file's time, so it touches only the cells it needs."""
        width, last_required = len(header), max(map(header.index, _REQUIRED))
        padding = [""] * (width - last_required)  # for short rows, and for flags without a column
        pick = itemgetter(*(header.index(name) if name in header else -1 for name in COLUMNS))
        state_of, action_of = self._states.index, self._actions.index
        remember = lru_cache(_REMEMBERED_CELLS)
        is_terminated, is_truncated = (remember(partial(_boolean, flag)) for flag in _FLAGS)
        reward_of = remember(partial(self._reward, separator))
        for row in filter(None, rows):
            if row[0].lstrip()[:1] in ("", "#") and _are_blank(row[1:]):
                continue
            if (cells := len(row)) <= last_required or (
                cells > width and not _are_blank(row[width:])
            ):
                raise ValueError(f"the header has {width} cells, this row {cells}")
            if answered:
                _keep_yes_no_columns(answered, row)
            s, a, r, s2, ends, cut = pick(row + padding)
            terminated, truncated = is_terminated(ends), is_truncated(cut)
            state, action = state_of("state", s.strip()), action_of("action", a.strip())
            reward = reward_of(r)
            if terminated and s2.strip().casefold() in _MISSING:
                next_state = state
            else:
                next_state = state_of("next_state", s2.strip())
            yield state, action, reward, next_state, terminated, truncated

    def _reward(self, separator: str, cell: str) -> float:
        cell = cell.strip()
        text = cell.replace("−", "-")
        if self._decimal:
            text = _without_thousands(text, mark="." if self._decimal == "," else ",")
        elif ("," in text or separator == ";") and _THOUSANDS.fullmatch(text):
            raise ValueError(
                f"reward {cell!r} may hold a decimal mark or a thousands mark; "
                "pass decimal='.' or decimal=','"
            )
        try:
            reward = float(text.replace(",", "."))
        except ValueError:
            reward = math.nan
        if not math.isfinite(reward):
            raise ValueError(f"reward is {cell!r}, not a finite number")
        return reward


def _without_thousands(text: str, mark: str) -> str:
    if mark in text and not re.fullmatch(
        rf"[-+]?\d{{1,3}}([{mark}]\d{{3}})+([^\d{mark}]\d*)?", text
    ):
        raise ValueError(f"reward {text!r} does not fit the decimal mark that was given")
    return text.replace(mark, "")


def _are_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _boolean(column: str, cell: str) -> bool:
    cell = cell.strip()
    if cell.casefold() not in _BOOLEANS:
        raise ValueError(f"{column} is {cell!r}, not true, false, 1 or 0")
    return _BOOLEANS[cell.casefold()]


def _keep_yes_no_columns(answered: dict[int, bool], cells: list[str]) -> None:
    """Drop the columns where this row holds something else, and mark those with a yes or a no."""
    for column in list(answered):
        cell = cells[column].strip().casefold() if column < len(cells) else ""
        if cell in _MISSING:
            continue
        if cell in _BOOLEANS or cell in ("x", "on", "off") or _ZERO_OR_ONE.fullmatch(cell):
            answered[column] = True
        else:
            del answered[column]


def _check_header(header: list[str], titles: list[str]) -> None:
    for column in COLUMNS:
        if header.count(column) > 1:
            raise ValueError(f"the header has the column {column} twice")
        if column in _REQUIRED and column not in header:
            raise ValueError(f"the header has no column {column}")
    # Other columns are ignored, but ignoring the ends of episodes would change every value.
    for name, title in zip(header, titles, strict=False):
        ends = re.fullmatch(r"(is)?(dones?|finished|gameover)", name)
        meant = ["terminated"] if ends else get_close_matches(name, _FLAGS, 1, 0.7)
        if meant and meant[0] not in header:
            raise ValueError(
                f"the column {title!r} is unknown; name it {meant[0]} if it means that"
            )
