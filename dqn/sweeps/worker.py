"""A job's process: `python -m dqn.sweeps.worker RUN [MODULE ...]`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from dqn.config.user_code import UserCode
from dqn.errors import BadInput, RunFailed
from dqn.files import DamagedFile, write_text
from dqn.runs.run import Run


def mark(run: Run, status: str, error: str | None = None, **facts: Any) -> None:
    """Record a state that training cannot record itself. A live run is left alone."""
    with suppress(BadInput), run.writing():
        before: dict[str, Any] = {}
        with suppress(DamagedFile):
            before = run.recorded()
        run.write_summary(before | facts | {"status": status, "error": error})
        if error:
            write_text(run.directory / "error.log", error + "\n")


def main(directory: str, *modules: str) -> None:
    """A new job is resumed too, from step 0, so a requeued one needs no other arguments."""
    run = Run(Path(directory))
    try:
        from dqn.runs import lifecycle

        lifecycle.resume(run, (), UserCode(modules))
    except BadInput as error:
        mark(run, "failed", str(error))
    except (RunFailed, KeyboardInterrupt):
        pass  # the run's summary says so, and the sweep reads that


if __name__ == "__main__":
    main(*sys.argv[1:])
