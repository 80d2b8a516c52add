"""What a run says: its opening and closing lines, its faults, and the commands that it suggests."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dqn.config import secrets
from dqn.config.user_code import UserCode
from dqn.config.validation import agent_name, flatten, protocol
from dqn.errors import BadInput, RunFailed
from dqn.runs.progress import duration
from dqn.runs.run import Run, command
from dqn.runs.session import is_solved
from dqn.runs.summary import Summary
from dqn.settings import Config

if TYPE_CHECKING:
    from dqn.training.base import Training

LONG_RUN = 1_000_000  # Atari steps


def cause_of(error: BaseException) -> str:
    """One line that needs no traceback."""
    if isinstance(error, BadInput | RunFailed | FloatingPointError):
        return secrets.hide(str(error))
    if isinstance(error, OSError) and error.strerror:
        return secrets.hide(f"{error.strerror}{f': {error.filename}' if error.filename else ''}.")
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(place.filename).name}, line {place.lineno}"
    return secrets.hide(f"{type(error).__name__}: {error} ({where})")


@contextmanager
def faults_as(kind: Callable[[str], Exception], opening: str) -> Iterator[None]:
    """Put whatever users' code raises into plain words. Even its `sys.exit(0)` is a fault."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BadInput as error:
        error.args = (cause_of(error),)
        raise
    except BaseException as error:
        raise kind(f"{opening}: {cause_of(error)}") from error


@dataclass(frozen=True)
class Commands:
    """What to paste next: a shell's line, or a Python call if the shell could not find the code."""

    run: Run
    config: Config
    code: UserCode
    callbacks: Sequence[Any] = ()

    def resume(self) -> str:
        own = [c for c in self.callbacks if not type(c).__module__.startswith("dqn.")]
        return self._naming_the_code("resume", "resume", own)

    def evaluate(self, best: bool = False) -> str:
        return self._naming_the_code("eval", "evaluate", best=best)

    def repeat(self) -> str:
        if self._objects():
            return "To start again, call dqn.train with other settings."
        line = command("dqn", "train", self.run.directory / "config.yaml")
        return f"To start again, add other settings to: {line}"

    def curves(self) -> str:
        return command("tensorboard", "--logdir", self.run.directory)

    def _objects(self) -> dict[str, Any]:
        """The objects that `--import` would not bring back, by their keys."""
        names = flatten(asdict(self.config))
        objects = self.code.objects.items()
        return {key: item for key, item in objects if not _is_importable(item, names.get(key, ""))}

    def _naming_the_code(
        self, verb: str, function: str, callbacks: Sequence[Any] = (), best: bool = False
    ) -> str:
        objects, names = self._objects(), flatten(asdict(self.config))
        modules = {
            key: name.partition(":")[0]
            for key, name in names.items()
            if isinstance(name, str) and ":" in name
        }
        needed = {module for key, module in modules.items() if key not in objects}
        spare = set(modules.values()) - needed
        # A resume that was given an object has not been told the name of its module.
        given = [modules[key] for key in self.code.objects if key in modules]
        imports = [m for m in dict.fromkeys([*self.code.modules, *given]) if m not in spare]
        if not objects and not callbacks:
            options = [word for module in imports for word in ("--import", module)]
            return command("dqn", verb, self.run.directory, *(["--best"] if best else []), *options)
        arguments = [repr(os.fspath(self.run)), *(["best=True"] if best else [])]
        arguments += [f"imports={imports}"] if imports else []
        arguments += [f"{key.removeprefix('agent.')}={_name(o)}" for key, o in objects.items()]
        if callbacks:
            arguments.append(f"callbacks=[{', '.join(map(_name, callbacks))}]")
        unnamed = "..." in map(_name, [*objects.values(), *callbacks])
        note = "  # put your own objects in place of the dots" if unnamed else ""
        return f"dqn.{function}({', '.join(arguments)}){note}"


def _is_importable(item: Any, name: str) -> bool:
    """Whether `dqn … --import MODULE`, run in this directory, would find this very object."""
    module, _, path = name.partition(":")
    found = reduce(lambda o, n: getattr(o, n, None), path.split("."), sys.modules.get(module))
    if found is not item or module == "__main__":
        return False
    places = [str(Path.cwd()), *sys.path[1:]]  # the first entry is the running script's folder
    return PathFinder.find_spec(module.partition(".")[0], places) is not None


def _name(item: Any) -> str:
    """What the user's script or notebook calls this object."""
    for name, value in list(vars(sys.modules["__main__"]).items()):
        if value is item and not name.startswith("_"):
            return name
    name = getattr(item, "__name__", "")
    return name if name.isidentifier() and not inspect.ismethod(item) else "..."


def opening(training: "Training", commands: Commands) -> str:
    config = training.config
    env = config.env + (f" ({name})" if (name := protocol(config)) else "")
    verb = f"Resuming at step {training.steps:,}:" if training.steps else "Training"
    lines = [f"{verb} {agent_name(config)} on {env} for {config.steps:,} steps."]
    lines.append(training.describe())
    if training.unrepeatable:
        lines.append(f"This run is not exactly repeatable: {training.unrepeatable.rstrip('.')}.")
    lines.append(f"Curves: {commands.curves()}")
    if name and training.machine["device"] == "cpu" and config.steps - training.steps > LONG_RUN:
        lines.append(
            "On a CPU this takes hours, or days; the time left is shown after the warm-up. "
            "To watch a game being learnt now, use agent=fast."
        )
    return "\n".join(lines)


def closing(summary: Summary, commands: Commands) -> str:
    lines = [f"Finished {summary.steps:,} steps in {duration(summary.seconds)}."]
    if is_solved(summary.eval_return, commands.config):
        lines.append(f"It reached eval.stop_at={commands.config.eval.stop_at:g}.")
    elif summary.stopped_early:
        lines.append(f"A callback stopped it before step {summary.target_steps:,}.")
    if not summary.updates:
        has_rollouts = getattr(commands.config.agent, "rollout_steps", 0)
        wait = "warm-up (agent.learning_starts)"
        wait = "first rollout (agent.rollout_steps × num_envs)" if has_rollouts else wait
        lines.append(f"It made no update: it did not get past its {wait}.")
    lines.append(f"Score: {summary.evaluation or 'none, because evaluation is off'}.")
    if summary.best_step not in (None, summary.steps):  # the score that chose it would flatter it
        lines.append(
            f"The policy of step {summary.best_step:,} had the best evaluation, and is kept too. "
            f"To score it on fresh episodes: {commands.evaluate(best=True)}"
        )
    lines += [f"Curves:   {commands.curves()}", f"Evaluate: {commands.evaluate()}"]
    return "\n".join(lines)


def nothing_to_do(summary: Summary, commands: Commands) -> str:
    """For the resume of a finished run."""
    run, config = commands.run, commands.config
    if not is_solved(summary.eval_return, config):
        return f"{run} has finished its {summary.steps:,} steps. Add steps=N to extend it."
    return (
        f"{run} has finished: it reached eval.stop_at={config.eval.stop_at:g} at step "
        f"{summary.steps:,}. Add eval.stop_at=null, or a higher score, to go on."
    )


def after_a_fault(error: BaseException, summary: Summary, commands: Commands) -> str:
    step = summary.checkpoint_steps
    kept = (
        "It had no checkpoint yet" if step is None else f"The checkpoint of step {step:,} is kept"
    )
    if isinstance(error, FloatingPointError):  # a resume would only come to the same step again
        return f"{kept}. {commands.repeat()}"
    return f"{kept}, and error.log has the details. Once the cause is mended: {commands.resume()}"
