"""Getting a new or a resumed run ready. Every refusal comes before any file changes."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from dqn import machine
from dqn.config import identity
from dqn.config.user_code import UserCode
from dqn.config.validation import agent_name, flatten, protocol, to_yaml
from dqn.errors import BadInput
from dqn.randomness import set_global_state
from dqn.runs.callbacks import Callback, Callbacks
from dqn.runs.checkpoints import Checkpoint, Checkpoints
from dqn.runs.messages import Commands, faults_as, nothing_to_do
from dqn.runs.run import Run, new_directory
from dqn.runs.session import Parts, SessionState, is_solved
from dqn.runs.summary import Summary
from dqn.runs.supervision import supervise
from dqn.settings import Config
from dqn.text import safe_output
from dqn.training.assembly import make_training
from dqn.training.base import Training
from dqn.training.best import BestPolicy

logger = logging.getLogger(__name__)


def start(
    config: Config,
    code: UserCode | None = None,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
) -> Run:
    code = code or UserCode.named_in(config)
    run = Run(new_directory(config))
    commands = Commands(run, config, code, callbacks)
    with safe_output(), ExitStack() as cleanup:
        with faults_as(BadInput, "The run cannot start"), ExitStack() as opened:
            to_yaml(config)
            _refuse_a_blind_goal(config)
            run.refuse_to_overwrite(commands.resume())
            training = make_training(config, code, opened)
            parts = _from_step_0(run, code, training, Summary(), callbacks)
            opened.enter_context(run.writing())
            run.refuse_to_overwrite(commands.resume())
            cleanup.enter_context(opened.pop_all())
        supervise(parts, commands, cleanup, quiet)
    return run


def resume(
    run: Run,
    config: Config,
    code: UserCode,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
    past_a_stop: bool = False,
) -> Run:
    """`config` is the run's own, with a resume's changes. `past_a_stop` overrules a callback."""
    commands = Commands(run, config, code, callbacks)
    with safe_output(), ExitStack() as cleanup:
        with faults_as(BadInput, f"{run} cannot be resumed"), ExitStack() as opened:
            _refuse_a_blind_goal(config)
            opened.enter_context(run.writing())
            before = run.last_summary()
            if before and (past_a_stop or before.target_steps != config.steps):
                before.stop_step = None
            if before and _has_finished(before, config):
                if not quiet:
                    print(nothing_to_do(before, commands))
                return run
            checkpoint = run.require_checkpoint()
            summary = before or Summary()
            if checkpoint is None:
                training = make_training(config, code, opened)
                parts = _from_step_0(run, code, training, summary, callbacks)
            else:
                _refuse_fewer_steps(checkpoint.step, config)
                if before is None and not past_a_stop:
                    summary.stop_step = checkpoint.state.get("stop_step")
                training = make_training(
                    config, code, opened, earlier=checkpoint.state["made_with"]
                )
                parts = _from_checkpoint(run, code, training, summary, callbacks, checkpoint)
            cleanup.enter_context(opened.pop_all())
        supervise(parts, commands, cleanup, quiet)
    return run


def _has_finished(summary: Summary, config: Config) -> bool:
    saved = summary.checkpoint_steps or 0
    _refuse_fewer_steps(saved, config)
    is_stopped = summary.stop_step is not None or is_solved(summary.eval_return, config)
    return summary.status == "finished" and (saved >= config.steps or is_stopped)


def _refuse_a_blind_goal(config: Config) -> None:
    if config.eval.stop_at is not None and not config.eval.episodes:
        raise BadInput(
            f"eval.stop_at={config.eval.stop_at:g} needs evaluations, and eval.episodes=0 turns "
            "them off."
        )


def _refuse_fewer_steps(saved: int, config: Config) -> None:
    if saved >= config.steps + config.num_envs:
        raise BadInput(f"steps={config.steps}: the run is already at step {saved:,}.")


def _from_step_0(
    run: Run, code: UserCode, training: Training, summary: Summary, callbacks: Sequence[Callback]
) -> Parts:
    training.begin(None)
    _describe(summary, code, training, made_with={})
    summary.inputs_hash = identity.inputs_hash(training.config)
    checkpoints = Checkpoints(run.directory / "checkpoint", training.replay)
    called = Callbacks(list(callbacks), {})
    best = BestPolicy(training, run.directory, {})
    return Parts(run, code, training, checkpoints, called, SessionState(), summary, best)


def _from_checkpoint(
    run: Run,
    code: UserCode,
    training: Training,
    summary: Summary,
    callbacks: Sequence[Callback],
    checkpoint: Checkpoint,
) -> Parts:
    state = checkpoint.state
    checkpoints = Checkpoints(run.directory / "checkpoint", training.replay)
    checkpoints.restore(checkpoint)
    called = Callbacks(list(callbacks), state.get("callbacks", {}))
    if not (replayed := training.begin(state["job"])):
        logger.warning(
            "This resume is not exact: an environment could not be replayed to its saved "
            "observation, and starts a new episode."
        )
    set_global_state(state["globals"])
    _describe(summary, code, training, state["made_with"])
    summary.inputs_hash = state["made_with"].get("inputs_hash")
    summary.exact &= _same_machine(state["made_with"], summary) and replayed and state["exact"]
    summary.checkpoint_steps = training.steps
    books = SessionState(**state["books"])
    best = BestPolicy(training, run.directory, state.get("best", {}))
    return Parts(run, code, training, checkpoints, called, books, summary, best)


def _describe(
    summary: Summary, code: UserCode, training: Training, made_with: dict[str, Any]
) -> None:
    config = training.config
    summary.status, summary.error, summary.before_queue = "running", None, None
    summary.env, summary.agent, summary.seed = config.env, agent_name(config), config.seed
    summary.target_steps, summary.protocol = config.steps, protocol(config)
    summary.exact, summary.stopped_early = not training.unrepeatable, False
    summary.versions = machine.versions()
    summary.update(training.machine)
    source, env = identity.source_hash(config, code), identity.env_hash(config, code)
    summary.sources, summary.source_hash = _with_version(made_with.get("sources", []), source)
    summary.env_sources, summary.env_hash = _with_version(made_with.get("env_sources", []), env)


def _with_version(earlier: list[str], now: str | None) -> tuple[list[str], str | None]:
    """A run that several versions of the code have trained is like the runs of none of them."""
    versions = list(dict.fromkeys([*earlier, now] if now else earlier))
    mixed = hashlib.sha256(" ".join(versions).encode()).hexdigest()[:16]
    return versions, mixed if versions[1:] else next(iter(versions), None)


def _same_machine(made_with: dict[str, Any], summary: Summary) -> bool:
    now = flatten(summary.model_dump())
    changes = [
        f"{key} was {value} and is {now.get(key)}"
        for key, value in flatten(made_with).items()
        if now.get(key) != value
    ]
    if changes:
        logger.warning("This resume may not be exact: %s.", "; ".join(changes))
    return not changes
