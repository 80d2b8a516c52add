"""The Python interface."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

from dqn import machine
from dqn.config.arguments import Code, Overrides, configure, listed, named_code
from dqn.config.user_code import UserCode
from dqn.config.validation import for_resume, validate
from dqn.errors import BadInput, RunFailed
from dqn.loops.evaluation import Outcome
from dqn.runs import lifecycle
from dqn.runs.callbacks import Callback, as_list
from dqn.runs.messages import faults_as
from dqn.runs.run import Run
from dqn.runs.session import require_finite_scores
from dqn.settings import Config
from dqn.training.assembly import make_training
from dqn.training.base import Training
from dqn.training.environments import changed_env_kwargs
from dqn.training.policy import Policy, load_policy
from dqn.video.clip import Clip

Directory = str | os.PathLike[str]  # a `Run` is one too


def train(
    agent: str | None = None,
    env: str | Code | None = None,
    *,
    overrides: Overrides = (),
    callbacks: Iterable[Callback] = (),
    quiet: bool = False,
    **keys: Any,
) -> Run:
    """Train an agent, as `dqn train` does.

    `keys` are top-level keys, such as `steps`, `seed` and `run_dir`; `overrides` are as on the
    command line. `env` and the agent's parts (`network`, `loss`, `target`, `auxiliary` and
    `exploration`) take a name, or your own function or class. Each of `callbacks` is called with an
    `Event` at each log point and each evaluation.
    """
    config, code = configure(agent, overrides, {"env": env} | keys)
    return start(config, code, callbacks, quiet)


def start(
    config: Config,
    code: UserCode | None = None,
    callbacks: Iterable[Callback] = (),
    quiet: bool = False,
) -> Run:
    """Train a configuration that has been composed already, as the command line's has."""
    code = code or UserCode.named_in(config)
    return lifecycle.start(config, code, quiet, _with_clip(callbacks, config, code))


def _with_clip(callbacks: Iterable[Callback], config: Config, code: UserCode) -> list[Callback]:
    frames = config.log.clip_frames
    return [*as_list(callbacks), *([Clip(code, frames)] if frames else [])]


@contextmanager
def build(
    agent: str | None = None,
    env: str | Code | None = None,
    *,
    overrides: Overrides = (),
    **keys: Any,
) -> Iterator[Training]:
    """An agent and its environments, for a loop of your own. Nothing is logged or saved.

    The arguments are those of `train`. Iterating over the result takes one vector step at a time.
    """
    config, code = configure(agent, overrides, {"env": env} | keys)
    with ExitStack() as cleanup:
        training = make_training(config, code, cleanup)
        training.begin(None)
        yield training


def resume(
    directory: Directory,
    *,
    steps: float | None = None,
    overrides: Overrides = (),
    imports: Sequence[str] = (),
    callbacks: Iterable[Callback] = (),
    quiet: bool = False,
    **own: Code,
) -> Run:
    """Continue a run from its last checkpoint, or extend it to `steps`.

    A run with your own code needs it named again: its modules in `imports`, or the objects as
    `env`, `network`, `auxiliary` and so on. `callbacks` are given again too, and those that are
    objects get back the state that they had. `steps` also continues a run that one has stopped.
    """
    changes = [*listed(overrides), *([] if steps is None else [f"steps={steps}"])]
    run, code = Run.open(directory), named_code(imports, **own)
    with faults_as(BadInput, "Your code cannot be imported"):
        code.import_all()
    config, code = for_resume(run.config, changes), code.allowing(changes)
    past_a_stop = any(change.lstrip("+").startswith("steps=") for change in changes)
    callbacks = _with_clip(callbacks, config, code)
    return lifecycle.resume(run, config, code, quiet, callbacks, past_a_stop)


def load(
    directory: Directory,
    *,
    best: bool = False,
    device: str = "cpu",
    imports: Sequence[str] = (),
    **own: Code,
) -> Policy:
    """A run's latest policy, or the one whose evaluation was the `best`.

    No environment is built. `imports` and `own` are as in `resume`.
    """
    run = Run.open(directory)
    config = validate(asdict(run.config) | {"device": device})
    return load_policy(run.directory, config, named_code(imports, **own), config.device, best)


def evaluate(
    directory: Directory,
    *,
    best: bool = False,
    episodes: int | None = None,
    seed: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    overrides: Overrides = (),
    device: str = "cpu",
    imports: Sequence[str] = (),
    **own: Code,
) -> list[Outcome]:
    """Play a run's latest policy. The defaults repeat the run's own evaluation.

    The `best` policy plays fresh episodes, and not those that chose it. `env_kwargs`, or
    `overrides` such as `env_kwargs.wind=true`, change some of the environment's arguments.
    """
    run, code = Run.open(directory), named_code(imports, **own)
    with faults_as(BadInput, "Your code cannot be imported"):
        code.import_all()
    data: dict[str, Any] = asdict(run.config)
    data["device"] = device
    changes, given = listed(overrides), dict(env_kwargs or {})
    data["env_kwargs"] = changed_env_kwargs(data["env_kwargs"], changes) | given
    code = code.allowing([*changes, *map(str, given.values())])
    if seed is not None and seed < 0:
        raise BadInput(f"seed={seed}: should be at least 0.")
    if episodes is not None and episodes < 1:
        raise BadInput(f"episodes={episodes}: should be at least 1.")
    data["eval"]["episodes"] = episodes or data["eval"]["episodes"] or 10
    config = validate(data)
    with faults_as(partial(RunFailed, run=run), "The evaluation failed"):
        policy = load_policy(run.directory, config, code, config.device, best)
        if changes or given:
            policy.check_environment(code)
        outcomes = policy.evaluate(code, machine.usable_cores(), seed=seed, fresh=best)
        require_finite_scores(outcomes)
    return outcomes
