"""From the arguments of `dqn.train` and its siblings to a configuration and the user's code."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium

from dqn.config.compose import compose
from dqn.config.user_code import UserCode, name_of
from dqn.config.validation import PART_ARGUMENTS, all_keys, unknown_key, validate_new
from dqn.errors import BadInput
from dqn.settings import PARTS, Config

Code = Callable[..., Any]


def configure(
    agent: str | None, overrides: Sequence[str], arguments: dict[str, Any]
) -> tuple[Config, UserCode]:
    """`arguments` holds top-level keys, `env` and the parts (names or objects), and PART_kwargs."""
    own = {key: value for key, value in arguments.items() if key in ("env", *PARTS)}
    data = compose([*([f"agent={agent}"] if agent else []), *listed(overrides)])
    for key, value in arguments.items():
        if key in own or (key in PART_ARGUMENTS and value is None):
            continue
        if key not in data and key not in PART_ARGUMENTS:
            message = unknown_key(key, all_keys())
            if message.endswith(f" agent.{key}?"):
                message += f' From Python, write overrides=["agent.{key}={value}"].'
            raise BadInput(message)
        section = data["agent"] if key in PART_ARGUMENTS else data
        if isinstance(value, dict) and isinstance(section.get(key), dict):
            value = section[key] | value
        section[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(own.get("env"), gymnasium.Env):
        raise BadInput("env should be an id, or a function that makes one: several are needed.")
    for key, value in own.items():
        if value is not None:
            section = data if key == "env" else data["agent"]
            section[key] = name_of(value) if callable(value) else value
    config = validate_new(data)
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
