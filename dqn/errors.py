"""The three ways in which a command ends early. Each message is whole: no traceback is needed."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class BadInput(ValueError):
    """A setting, environment or file cannot be used."""


class RunFailed(RuntimeError):
    """A run stopped on a fault. Its last good checkpoint is kept."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run  # the `Run`, unless the fault was a whole sweep's


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, after it was saved."""

    def __init__(self, signal_number: int, run: Any = None) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
        self.run = run  # the `Run`, unless a whole sweep was stopped


@contextmanager
def optional_install(purpose: str, packages: str) -> Iterator[None]:
    """Around the imports of an optional install, to print the line that brings it."""
    try:
        yield
    except ImportError:
        raise BadInput(f"{purpose} needs an optional install: pip install {packages}") from None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or nothing if none is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[nearest[0]]}?" if nearest else ""
