"""From the arguments of `dqn.train` and its siblings to a configuration and the user's code."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium

from dqn.config.compose import compose
from dqn.config.user_code import UserCode, name_of
from dqn.config.validation import validate
from dqn.errors import BadInput
from dqn.settings import PARTS, Config

Code = Callable[..., Any]


def configure(
    agent: str | None, overrides: Sequence[str], arguments: dict[str, Any]
) -> tuple[Config, UserCode]:
    """`arguments` holds top-level keys, and the environment and parts by name or as objects."""
    own = {key: value for key, value in arguments.items() if key in ("env", *PARTS)}
    data = compose([*([f"agent={agent}"] if agent else []), *listed(overrides)])
    for key, value in arguments.items():
        if key in own:
            continue
        if isinstance(value, dict) and isinstance(data.get(key), dict):
            value = data[key] | value
        data[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(own.get("env"), gymnasium.Env):
        raise BadInput("env should be an id, or a function that makes one: several are needed.")
    for key, value in own.items():
        if value is not None:
            section = data if key == "env" else data["agent"]
            section[key] = name_of(value) if callable(value) else value
    config = validate(data)
    return config, UserCode.named_in(config, named_code((), **own).objects)


def listed(texts: Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def named_code(imports: Sequence[str], **own: str | Code | None) -> UserCode:
    if unknown := own.keys() - {"env", *PARTS}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    objects = {
        key if key == "env" else f"agent.{key}": value
        for key, value in own.items()
        if callable(value)
    }
    return UserCode(listed(imports), objects)
