"""The Python interface."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import gymnasium

from dqn.app import lifecycle, machine
from dqn.app.compose import compose
from dqn.app.config import validate
from dqn.app.policy import Policy, load_policy
from dqn.app.run import Run
from dqn.app.user_code import UserCode, name_of
from dqn.errors import BadInput
from dqn.evaluation import Outcome

Directory = str | os.PathLike[str]
Code = Callable[..., Any]


def train(
    agent: str | None = None,
    env: str | Code | None = None,
    *,
    overrides: Sequence[str] = (),
    network: str | Code | None = None,
    loss: str | Code | None = None,
    target: str | Code | None = None,
    quiet: bool = False,
    **keys: Any,
) -> Run:
    """Train an agent, as `dqn train` does.

    `keys` are top-level keys, such as `steps`, `seed` and `run_dir`; `overrides` are as on the
    command line. `env`, `network`, `loss` and `target` take a name, or your own function or class.
    """
    data = compose([*([f"agent={agent}"] if agent else []), *_listed(overrides)])
    for key, value in keys.items():
        if isinstance(value, dict) and isinstance(data.get(key), dict):
            value = data[key] | value
        data[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(env, gymnasium.Env):
        raise BadInput("env should be an id, or a function that makes one: several are needed.")
    own = {"env": env, "network": network, "loss": loss, "target": target}
    for key, value in own.items():
        if value is not None:
            section = data if key == "env" else data["agent"]
            section[key] = name_of(value) if callable(value) else value
    return lifecycle.start(validate(data), named_code((), **own), quiet)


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
    changes = [*_listed(overrides), *([] if steps is None else [f"steps={steps}"])]
    return lifecycle.resume(Run.open(directory), changes, named_code(imports, **own), quiet)


def load(
    directory: Directory, *, device: str = "cpu", imports: Sequence[str] = (), **own: Code
) -> Policy:
    """A run's latest policy. No environment is built. `imports` and `own` are as in `resume`."""
    run = Run.open(directory)
    config = validate(asdict(run.config) | {"device": device})
    return load_policy(run, config, named_code(imports, **own), config.device)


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
    return load_policy(run, config, code, config.device).evaluate(code, machine.usable_cores())


def _listed(texts: Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def named_code(imports: Sequence[str], **own: str | Code | None) -> UserCode:
    if unknown := own.keys() - {"env", "network", "loss", "target"}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    objects = {
        key if key == "env" else f"agent.{key}": value
        for key, value in own.items()
        if callable(value)
    }
    return UserCode(_listed(imports), objects)
