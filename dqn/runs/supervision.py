"""Training a run that is ready, and recording how it ended, whatever ended it."""

import logging
import traceback
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from dqn.config import secrets
from dqn.config.validation import to_yaml
from dqn.errors import RunFailed
from dqn.files import write_text
from dqn.runs import messages
from dqn.runs.progress import Display
from dqn.runs.session import Parts, Session, Stopped
from dqn.runs.signals import StopRequest

logger = logging.getLogger(__name__)

RESERVE_BYTES = 2**16  # held back on the disk, so that a full one can still be reported


def supervise(parts: Parts, commands: messages.Commands, cleanup: ExitStack, quiet: bool) -> None:
    """This is where a run's files first change. `cleanup` closes its environments and its lock."""
    run, summary = parts.run, parts.summary
    with StopRequest() as stop:
        try:
            _train(parts, commands, stop, quiet)
            _record_end(parts, "finished")
        except (Stopped, KeyboardInterrupt):
            with suppress(OSError):  # `running` without a lock reads as `interrupted` too
                _record_end(parts, "interrupted")
            step = f"{summary.checkpoint_steps or 0:,}"
            logger.warning("Interrupted. To continue from step %s: %s", step, commands.resume())
        except BaseException as error:
            cause = messages.cause_of(error)
            with suppress(OSError):
                _record_end(parts, "failed", cause)
                write_text(run.directory / "error.log", secrets.hide(traceback.format_exc()))
            advice = messages.after_a_fault(error, summary, commands)
            raise RunFailed(f"{cause}\n{advice}", run) from error
        finally:  # while signals are still watched, because closing a simulator can hang too
            _close(cleanup)
    if summary.status != "finished":
        stop.pass_on(run)
    if not quiet:
        print(messages.closing(summary, commands), flush=True)


def _train(parts: Parts, commands: messages.Commands, stop: StopRequest, quiet: bool) -> None:
    run, config = parts.run, parts.training.config
    write_text(run.directory / "config.yaml", to_yaml(config))
    run.write_summary(parts.summary)
    write_text(_reserve(parts), "." * RESERVE_BYTES)
    with ExitStack() as logs:
        display = logs.enter_context(closing(Display(config.steps, quiet)))
        display.say(messages.opening(parts.training, commands))
        Session(parts, stop, display, logs).train()


def _reserve(parts: Parts) -> Path:
    return parts.run.directory / "reserve.partial"


def _record_end(parts: Parts, status: str, error: str | None = None) -> None:
    parts.summary.status, parts.summary.error = status, error
    _reserve(parts).unlink(missing_ok=True)
    parts.run.write_summary(parts.summary)


def _close(cleanup: ExitStack) -> None:
    """The outcome is on the disk by now, and nothing that happens here changes it."""
    try:
        cleanup.close()
    except KeyboardInterrupt:
        pass
    except BaseException as error:
        logger.warning("An environment could not be closed: %s", messages.cause_of(error))
