"""Text on its way to a terminal: made safe, set in columns, and dropped if nobody reads it."""

import os
import re
import select
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

STALL_SECONDS = 1


def printable(text: str) -> str:
    """Line breaks, terminal escapes and bytes that are not text are spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-.")[:40]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def columns(rows: Sequence[Sequence[str]], right: Container[int]) -> str:
    """Plain lines that are never cut or wrapped, so that `grep` finds what is in them."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[i]) if i in right else cell.ljust(widths[i])
            for i, cell in enumerate(row)
        ).rstrip()
        for row in cells
    )


class SafeStream:
    """A standard stream whose writes never raise. `fault` tells why output was lost, if it was."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.fault: Exception | None = None

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return SafeStream(found) if name == "buffer" else found

    def write(self, text: Any) -> int:
        self._attempt(lambda: self._write(text))
        return len(text)

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def isatty(self) -> bool:
        return bool(self._attempt(self._stream.isatty))

    def _write(self, text: Any) -> None:
        try:
            self._stream.write(text)
        except UnicodeEncodeError:
            self._stream.write(text.encode("ascii", "backslashreplace").decode())

    def _attempt(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except (OSError, ValueError) as error:  # ValueError: the stream has been closed
            self.fault = error
        # Mend the descriptor too, for C libraries, child processes and Python's flush at exit.
        with suppress(OSError, ValueError, AttributeError):
            _discard(self._stream.fileno())
        return None


@contextmanager
def safe_output() -> Iterator[None]:
    """In this block no `print` fails, whoever calls it and whatever became of the terminal."""
    # A closed standard descriptor would be given to the next file, and output would land in that.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    before = {name: getattr(sys, name) for name in ("stdout", "stderr")}
    with os.fdopen(descriptor, "w") as nowhere:
        safe = {
            name: SafeStream(nowhere if stream is None else stream)
            for name, stream in before.items()
            if not isinstance(stream, SafeStream)
        }
        for name, stream in safe.items():
            setattr(sys, name, stream)
        try:
            yield
        finally:
            for name, stream in safe.items():
                stream.flush()
                if getattr(sys, name) is stream:
                    setattr(sys, name, before[name])


def discard_stalled_output() -> None:
    """Free a `print` that waits for a reader who has stopped reading, as in `| less`."""
    if sys.platform != "win32":
        for descriptor in (1, 2):
            with suppress(OSError):
                if not select.select([], [descriptor], [], STALL_SECONDS)[1]:
                    _discard(descriptor)


def _discard(descriptor: int) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    if nowhere != descriptor:
        os.dup2(nowhere, descriptor)
        os.close(nowhere)
