"""Progress on standard error: a live bar on a terminal, and plain lines elsewhere."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

LINE_SECONDS = 30


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e10))))


class Display:
    def __init__(self, total: int, quiet: bool) -> None:
        self._total, self._quiet = total, quiet
        self._next_line = time.monotonic() + 5
        self._bar: Progress | None = None
        if not quiet and sys.stderr.isatty():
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
        if self._bar is not None:
            self._bar.update(
                self._task, completed=steps, description=", ".join(parts), refresh=True
            )
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + LINE_SECONDS
            self.say(f"{min(steps / self._total, 1):4.0%} " + ", ".join(parts))

    def say(self, text: str) -> None:
        if not self._quiet:
            print(text, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
