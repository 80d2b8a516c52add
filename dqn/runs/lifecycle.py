"""Starting and resuming a run, and recording how it ended."""

import hashlib
import json
import logging
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dqn import machine
from dqn.config import identity
from dqn.config.migrations import ADDED_KEYS
from dqn.config.user_code import UserCode
from dqn.config.validation import agent_name, flatten, for_resume, may_change, protocol, to_yaml
from dqn.errors import BadInput, RunFailed
from dqn.files import DamagedFile, write_text
from dqn.randomness import set_global_state
from dqn.runs.checkpoints import Checkpoints
from dqn.runs.progress import Display, duration
from dqn.runs.run import Run, command, new_directory
from dqn.runs.session import Books, Session, Stopped
from dqn.runs.signals import StopRequest
from dqn.settings import Config
from dqn.training.assembly import make_training
from dqn.training.base import Training

logger = logging.getLogger(__name__)

LONG_RUN = 1_000_000  # Atari steps
RESERVE_BYTES = 2**16  # held back on the disk, so that a full one can still be reported


class EditedConfig(BadInput):
    """Found only once the checkpoint is read, but a refusal all the same: the run is untouched."""


def start(config: Config, code: UserCode | None = None, quiet: bool = False) -> Run:
    """Train a new run. Whatever can be refused is refused before its directory is made."""
    code = code or UserCode.named_in(config)
    run, text = Run(new_directory(config)), to_yaml(config)
    run.refuse_to_overwrite()
    with ExitStack() as cleanup:
        training = make_training(config, code, cleanup)
        training.begin(None)
        cleanup.enter_context(run.writing())
        run.refuse_to_overwrite()
        summary = _summary(config, code, training, {})

        def prepare(checkpoints: Checkpoints) -> Books:
            write_text(run.directory / "config.yaml", text)
            return Books()

        return _supervise(run, config, code, training, summary, prepare, cleanup, quiet)


def resume(run: Run, overrides: Sequence[str], code: UserCode, quiet: bool = False) -> Run:
    code.import_all()
    config = for_resume(run.config, overrides)
    with ExitStack() as cleanup:
        cleanup.enter_context(run.writing())
        before: dict[str, Any] = {}
        with suppress(DamagedFile):  # the checkpoint holds all that it said
            before = run.recorded()
        if (saved := before.get("checkpoint_steps") or 0) >= config.steps + config.num_envs:
            raise BadInput(f"steps={config.steps}: the run is already at step {saved:,}.")
        if before.get("status") == "finished" and saved >= config.steps:
            if not quiet:
                print(
                    f"{run.directory} has finished its {saved:,} steps. Add steps=N to extend it."
                )
            return run
        if before.get("status") == "finished":
            run.require_checkpoint()
        training = make_training(config, code, cleanup)
        summary = _summary(config, code, training, before)

        def prepare(checkpoints: Checkpoints) -> Books:
            state = checkpoints.load()
            if state is None and before.get("checkpoint_steps") is not None:
                raise DamagedFile(f"{run.directory / 'checkpoint'} is missing, or holds no state.")
            if state is not None:
                _check_unchanged(run, config, state["config"])
                summary.update(_sources(state["made_with"]["sources"], config, code))
                summary["exact"] = _same_machine(state["made_with"], summary) and state["exact"]
            if not training.begin(state and state["job"]):
                summary["exact"] = False
                logger.warning(
                    "This resume is not exact: an environment could not be replayed to its saved "
                    "observation, and starts a new episode."
                )
            if state is not None:
                set_global_state(state["globals"])
            summary["checkpoint_steps"] = None if state is None else training.steps
            write_text(run.directory / "config.yaml", to_yaml(config))
            return Books() if state is None else Books(**state["books"])

        return _supervise(run, config, code, training, summary, prepare, cleanup, quiet)


def _summary(
    config: Config, code: UserCode, training: Training, before: dict[str, Any]
) -> dict[str, Any]:
    progress = {"steps": 0, "updates": 0, "eval_return": None, "checkpoint_steps": None}
    return (
        {"status": "running", "error": None, **progress, "exact": True}
        | before
        | {
            "status": "running",
            "error": None,
            "target_steps": config.steps,
            "env": config.env,
            "agent": agent_name(config),
            "seed": config.seed,
            "protocol": protocol(config),
            **training.machine,
            "versions": machine.versions(),
            **_sources([], config, code),
        }
    )


def _sources(earlier: list[str], config: Config, code: UserCode) -> dict[str, Any]:
    """A run that several versions of the code have trained is like the runs of none of them."""
    sources = list(dict.fromkeys([*earlier, identity.source_hash(config, code)]))
    mixed = hashlib.sha256(" ".join(sources).encode()).hexdigest()[:16]
    return {"sources": sources, "source_hash": mixed if sources[1:] else sources[0]}


def _check_unchanged(run: Run, config: Config, saved: dict[str, Any]) -> None:
    saved = saved if config.is_tabular else ADDED_KEYS | saved
    now = json.loads(json.dumps(flatten(asdict(config))))
    for key in saved.keys() | now.keys():
        if (
            saved.get(key) != now.get(key)
            and not may_change(key)
            and key not in ("run_dir", "name")
        ):
            raise EditedConfig(
                f"{run.directory / 'config.yaml'} has {key}={now.get(key)}, and the checkpoint "
                f"was made with {saved.get(key)}. Put that value back."
            )


def _same_machine(made_with: dict[str, Any], summary: dict[str, Any]) -> bool:
    now = flatten(summary)
    changes = [
        f"{key} was {value} and is {now.get(key)}"
        for key, value in flatten(made_with).items()
        if now.get(key) != value
    ]
    if changes:
        logger.warning("This resume may not be exact: %s.", "; ".join(changes))
    return not changes


def _supervise(
    run: Run,
    config: Config,
    code: UserCode,
    training: Training,
    summary: dict[str, Any],
    prepare: Callable[[Checkpoints], Books],
    cleanup: ExitStack,
    quiet: bool,
) -> Run:
    reserve = run.directory / "reserve.partial"
    imports = [word for module in code.modules for word in ("--import", module)]
    again = command("dqn", "resume", run.directory, *imports)

    def end(status: str, error: str | None = None) -> None:
        reserve.unlink(missing_ok=True)
        run.write_summary(summary | {"status": status, "error": error})

    stop = StopRequest()
    try:
        checkpoints = Checkpoints(run.directory / "checkpoint", training.replay)
        books = prepare(checkpoints)
        with stop, ExitStack() as logs:
            write_text(reserve, "." * RESERVE_BYTES)
            run.write_summary(summary)
            display = logs.enter_context(closing(Display(config.steps, quiet)))
            display.say(_opening(run, config, training))
            parts = (run, config, code, training, checkpoints, books, summary, stop, display, logs)
            Session(*parts).train()
    except (Stopped, KeyboardInterrupt):
        end("interrupted")
        step = summary["checkpoint_steps"] or 0
        logger.warning("Interrupted. To continue from step %s: %s", f"{step:,}", again)
        cleanup.close()  # a requeued job needs the lock
        if not stop.received:
            raise
        stop.pass_on()
    except EditedConfig:
        raise
    except Exception as error:
        cause = _cause(error)
        with suppress(OSError):
            end("failed", cause)
            write_text(run.directory / "error.log", traceback.format_exc())
        raise RunFailed(f"{cause}\n{_what_is_left(run, summary, error, again)}") from error
    end("finished")
    if not quiet:
        print(_closing(run, summary), flush=True)
    return run


def _opening(run: Run, config: Config, training: Training) -> str:
    env = config.env + (f" ({name})" if (name := protocol(config)) else "")
    verb = f"Resuming at step {training.steps:,}:" if training.steps else "Training"
    on, advice = training.machine, ""
    if name and on["device"] == "cpu" and config.steps - training.steps > LONG_RUN:
        advice = (
            "\nOn a CPU this takes hours, or days; the time left is shown after the warm-up. "
            "To watch a game being learnt now, use agent=fast."
        )
    return (
        f"{verb} {agent_name(config)} on {env} for {config.steps:,} steps; {on['device']}, "
        f"{on['precision']}, threads={on['threads']}.\n"
        f"Curves: {command('tensorboard', '--logdir', run.directory)}{advice}"
    )


def _closing(run: Run, summary: dict[str, Any]) -> str:
    lines = [f"Finished {summary['steps']:,} steps in {duration(summary['seconds'])}."]
    if not summary["updates"]:
        lines.append("It made no update: it was shorter than its warm-up (agent.learning_starts).")
    lines += [
        f"Score: {summary['evaluation'] or 'none, because evaluation is off'}.",
        f"Curves:   {command('tensorboard', '--logdir', run.directory)}",
        f"Evaluate: {command('dqn', 'eval', run.directory)}",
    ]
    return "\n".join(lines)


def _cause(error: Exception) -> str:
    if isinstance(error, BadInput | FloatingPointError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}."
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"


def _what_is_left(run: Run, summary: dict[str, Any], error: Exception, again: str) -> str:
    repeat = command("dqn", "train", run.directory / "config.yaml")
    if isinstance(error, DamagedFile):
        return f"Nothing was deleted. Put the file back, or repeat the run with: {repeat}"
    step = summary["checkpoint_steps"]
    kept = (
        "It had no checkpoint yet" if step is None else f"The checkpoint of step {step:,} is kept"
    )
    if isinstance(error, FloatingPointError):  # a resume would only come to the same step again
        return f"{kept}. To start again with other settings: {repeat} KEY=VALUE"
    return f"{kept}, and error.log has the details. Once the cause is mended: {again}"
