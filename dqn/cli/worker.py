"""The process of a sweep's job or a search's trial: `python -m dqn.cli.worker RUN [MODULE ...]`."""

import sys
from contextlib import suppress
from pathlib import Path

import dqn
from dqn.config import secrets
from dqn.errors import BadInput, RunFailed
from dqn.runs.lock import InUse
from dqn.runs.run import Run
from dqn.sweeps.worker import REFUSED, dequeue, mark
from dqn.text import printable, safe_output
from dqn.tuning import pruning


def main(directory: str, *modules: str) -> int:
    """A new job is resumed too, from step 0, so a requeued one needs no other arguments."""
    run = Run(Path(directory))
    with safe_output():
        try:
            dqn.resume(run, imports=modules, callbacks=pruning.callbacks(run.directory))
        except (InUse, RunFailed, KeyboardInterrupt):
            pass  # the run's summary says so, and the sweep reads that
        except BadInput as error:
            with suppress(BadInput):
                if not run.has_work():
                    mark(run, "failed", str(error))
                    return 0
            dequeue(run)
            print(printable(secrets.hide(str(error))), file=sys.stderr)
            return REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
