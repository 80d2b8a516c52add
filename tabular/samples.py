"""Reading a CSV file of samples, as a program, a spreadsheet or a person wrote it."""

import csv
import math
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO
from unicodedata import normalize

from tabular.spaces import MAX_ENTRIES, check_table_size


class Sample(NamedTuple):
    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool
    truncated: bool


COLUMNS = Sample._fields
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


class Samples:
    """A checked samples file. Iterating reads it again, a row at a time.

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
        self._rows = sum(1 for _ in self)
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
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                yield from self._read(file)
        except UnicodeDecodeError:
            raise ValueError(f"{self.path} is not UTF-8 text; save it as CSV UTF-8.") from None

    def _read(self, file: TextIO) -> Iterator[Sample]:
        header_row, separator, header, titles = self._find_header(file)
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        # Without `terminated`, any yes/no column may be what marks the ends of episodes.
        unused = [i for i, name in enumerate(header) if name not in COLUMNS]
        answered = {} if "terminated" in header else dict.fromkeys(unused, False)
        try:
            _check_header(header, titles)
            last_required = max(header.index(column) for column in _REQUIRED)
            for row in reader:
                cells = [cell.strip() for cell in row]
                if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
                    continue
                if any(cells[len(header) :]) or len(cells) <= last_required:
                    raise ValueError(f"the header has {len(header)} cells, this row {len(cells)}")
                if answered:
                    _keep_yes_no_columns(answered, cells)
                yield self._sample(dict(zip(header, cells, strict=False)), separator)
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

    def _sample(self, cells: dict[str, str], separator: str) -> Sample:
        terminated, truncated = (_boolean(flag, cells.get(flag, "")) for flag in _FLAGS)
        state = self._states.index("state", cells["state"])
        action = self._actions.index("action", cells["action"])
        reward = self._reward(cells["reward"], separator)
        if terminated and cells["next_state"].casefold() in _MISSING:
            return Sample(state, action, reward, state, terminated, truncated)
        next_state = self._states.index("next_state", cells["next_state"])
        return Sample(state, action, reward, next_state, terminated, truncated)

    def _reward(self, cell: str, separator: str) -> float:
        text = cell.replace("−", "-")
        if self._decimal:
            text = _without_thousands(text, mark="." if self._decimal == "," else ",")
        elif _THOUSANDS.fullmatch(text) and ("," in text or separator == ";"):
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


def _boolean(column: str, cell: str) -> bool:
    if cell.casefold() not in _BOOLEANS:
        raise ValueError(f"{column} is {cell!r}, not true, false, 1 or 0")
    return _BOOLEANS[cell.casefold()]


def _keep_yes_no_columns(answered: dict[int, bool], cells: list[str]) -> None:
    """Drop the columns where this row holds something else, and mark those with a yes or a no."""
    for column in list(answered):
        cell = cells[column].casefold() if column < len(cells) else ""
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
