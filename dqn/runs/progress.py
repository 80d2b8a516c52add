"""Progress: a live bar on a terminal or in a notebook's cell, and plain lines elsewhere."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from dqn.notebook import markup

LINE_SECONDS = 30


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e10))))


class _CellBar:
    """One output of the cell, rewritten in place. Rich's own bar would need ipywidgets."""

    def __init__(self, total: int) -> None:
        from IPython.display import DisplayHandle

        self._total, self._handle = total, DisplayHandle()
        self._handle.display(self._content(0, "starting"), raw=True)

    def _content(self, steps: int, text: str) -> dict[str, str]:
        return {"text/html": markup.progress(steps, self._total, text), "text/plain": text}

    def update(self, steps: int, text: str) -> None:
        self._handle.update(self._content(steps, text), raw=True)

    def remove(self) -> None:
        self._handle.update({"text/plain": ""}, raw=True)


class Display:
    def __init__(self, total: int, quiet: bool) -> None:
        self._total, self._quiet = total, quiet
        self._next_line = time.monotonic() + 5
        self._bar: Progress | None = None
        self._cell = _CellBar(total) if not quiet and Console().is_jupyter else None
        if not quiet and self._cell is None and sys.stderr.isatty():
            text = TextColumn("{task.description}", markup=False)
            self._bar = Progress(
                BarColumn(bar_width=12),
                TaskProgressColumn(),
                text,
                console=Console(stderr=True),
                transient=True,
                auto_refresh=False,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._task = self._bar.add_task("starting", total=total)
            self._bar.start()

    def update(self, steps: int, speed: float, score: float | None, doing: str = "") -> None:
        parts = [f"{steps:,} steps", f"{speed:,.0f}/s"]
        if score is not None:
            parts.append(f"score {score:.4g}")
        if doing or speed:
            parts.append(doing or f"{duration(max(self._total - steps, 0) / speed)} left")
        if self._cell is not None:
            self._cell.update(steps, ", ".join(parts))
        elif self._bar is not None:
            self._bar.update(
                self._task, completed=steps, description=", ".join(parts), refresh=True
            )
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + LINE_SECONDS
            self.say(f"{min(steps / self._total, 1):4.0%} " + ", ".join(parts))

    def say(self, text: str) -> None:
        if not self._quiet:
            # A notebook shows standard error in red, as if something had failed.
            print(text, file=sys.stdout if self._cell else sys.stderr, flush=True)

    def close(self) -> None:
        if self._cell is not None:
            self._cell.remove()
        if self._bar is not None:
            self._bar.stop()
