"""The Python interface."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any

from dqn import machine
from dqn.config.arguments import Code, configure, listed, named_code
from dqn.config.validation import validate
from dqn.errors import BadInput
from dqn.loops.evaluation import Outcome
from dqn.runs import lifecycle
from dqn.runs.run import Run
from dqn.training.assembly import make_training
from dqn.training.base import Training
from dqn.training.policy import Policy, load_policy

Directory = str | os.PathLike[str]


def train(
    agent: str | None = None,
    env: str | Code | None = None,
    *,
    overrides: Sequence[str] = (),
    quiet: bool = False,
    **keys: Any,
) -> Run:
    """Train an agent, as `dqn train` does.

    `keys` are top-level keys, such as `steps`, `seed` and `run_dir`; `overrides` are as on the
    command line. `env` and the agent's parts (`network`, `loss`, `target`, `auxiliary` and
    `exploration`) take a name, or your own function or class.
    """
    config, code = configure(agent, overrides, {"env": env} | keys)
    return lifecycle.start(config, code, quiet)


@contextmanager
def build(
    agent: str | None = None,
    env: str | Code | None = None,
    *,
    overrides: Sequence[str] = (),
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
    overrides: Sequence[str] = (),
    imports: Sequence[str] = (),
    quiet: bool = False,
    **own: Code,
) -> Run:
    """Continue a run from its last checkpoint, or extend it to `steps`.

    A run with your own code needs it named again: its modules in `imports`, or the objects as
    `env`, `network`, `loss` and `target`.
    """
    changes = [*listed(overrides), *([] if steps is None else [f"steps={steps}"])]
    return lifecycle.resume(Run.open(directory), changes, named_code(imports, **own), quiet)


def load(
    directory: Directory, *, device: str = "cpu", imports: Sequence[str] = (), **own: Code
) -> Policy:
    """A run's latest policy. No environment is built. `imports` and `own` are as in `resume`."""
    run = Run.open(directory)
    config = validate(asdict(run.config) | {"device": device})
    return load_policy(run.directory, config, named_code(imports, **own), config.device)


def evaluate(
    directory: Directory,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    device: str = "cpu",
    imports: Sequence[str] = (),
    **own: Code,
) -> list[Outcome]:
    """Play a run's latest policy. The defaults repeat the run's own evaluation."""
    run, code = Run.open(directory), named_code(imports, **own)
    code.import_all()
    data: dict[str, Any] = asdict(run.config)
    data |= {"device": device, "seed": data["seed"] if seed is None else seed}
    if episodes is not None and episodes < 1:
        raise BadInput(f"episodes={episodes}: should be at least 1.")
    data["eval"]["episodes"] = episodes or data["eval"]["episodes"] or 10
    config = validate(data)
    return load_policy(run.directory, config, code, config.device).evaluate(
        code, machine.usable_cores()
    )
