"""What a sweep records about a run when no worker is training it. `dqn.cli.worker` trains."""

from contextlib import suppress
from typing import Any

from dqn.config import secrets
from dqn.config.validation import agent_name, protocol, to_yaml
from dqn.errors import BadInput
from dqn.files import write_text
from dqn.runs.run import Run
from dqn.runs.summary import Summary
from dqn.settings import Config

REFUSED = (
    75  # the exit status of a worker that left its run as it was; no crash is likely to give it
)
QUEUE_FILES = ("config.yaml", "summary.json")


def enqueue(run: Run, config: Config) -> None:
    """From now on the job reads its own `config.yaml`, whatever becomes of the presets."""
    with run.writing():
        summary = run.last_summary() or Summary()
        if run.has_work() and not summary.before_queue:
            paths = (run.directory / name for name in QUEUE_FILES)
            summary.before_queue = {
                path.name: path.read_bytes().decode(errors="replace")
                for path in paths
                if path.exists()
            }
        if summary.target_steps != config.steps:  # another length overrules a callback's stop
            summary.stop_step = None
        summary.status, summary.error, summary.target_steps = "pending", None, config.steps
        summary.env, summary.agent, summary.seed = config.env, agent_name(config), config.seed
        summary.protocol = protocol(config)
        write_text(run.directory / "config.yaml", to_yaml(config))
        run.write_summary(summary)


def dequeue(run: Run) -> None:
    """Undo `enqueue`, for a run that its worker had to refuse."""
    with suppress(BadInput), run.writing():
        if (summary := run.last_summary()) and (before := summary.before_queue):
            for name in QUEUE_FILES:
                if name in before:
                    write_text(run.directory / name, before[name])
                else:
                    (run.directory / name).unlink()


def mark(run: Run, status: str, error: str | None = None, **facts: Any) -> None:
    """Record a state that training cannot record itself. A live run is left alone."""
    with suppress(BadInput), run.writing():
        summary = run.last_summary()
        if summary is None and run.has_work():  # a new summary would say that it has none
            return
        if summary and summary.status == "finished" and status == "failed":
            return  # nothing has happened to its result
        summary = summary or Summary()
        summary.update(facts | {"status": status, "error": error and secrets.hide(error)})
        run.write_summary(summary)
        if summary.error:
            write_text(run.directory / "error.log", summary.error + "\n")
