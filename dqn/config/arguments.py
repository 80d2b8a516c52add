"""From the arguments of `dqn.train` and its siblings to a configuration and the user's code."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from hydra.core.override_parser.types import Quote, QuotedString

from dqn.config.compose import compose
from dqn.config.user_code import UserCode, name_of
from dqn.config.validation import PART_ARGUMENTS, all_keys, unknown_key, validate_new
from dqn.errors import BadInput
from dqn.settings import PARTS, Config

Code = Callable[..., Any]
Overrides = Sequence[str] | Mapping[str, Any]  # as on the command line, or values by their keys

# Text that is read as text without quotes, by Hydra and by YAML.
_WORD = re.compile(r"(?!(true|false|null|inf|nan|yes|no|on|off)\Z)[a-z]\w*", re.I | re.ASCII)


def configure(
    agent: str | None, overrides: Overrides, arguments: dict[str, Any]
) -> tuple[Config, UserCode]:
    """`arguments` holds top-level keys, `env` and the parts (names or objects), and PART_kwargs."""
    own = {key: value for key, value in arguments.items() if key in ("env", *PARTS)}
    data = compose([*([f"agent={agent}"] if agent else []), *listed(overrides)])
    for key, value in arguments.items():
        if key in own or (key in PART_ARGUMENTS and value is None):
            continue
        if key not in data and key not in PART_ARGUMENTS:
            message = unknown_key(key, all_keys())
            if key in all_keys():
                message = f"{key} is not an argument. Write overrides={{{key!r}: {value!r}}}."
            elif message.endswith(f" agent.{key}?"):
                message += f' From Python, write overrides={{"agent.{key}": {value!r}}}.'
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


def listed(texts: Overrides) -> list[str]:
    """A dict becomes the `KEY=VALUE` words that say the same."""
    if isinstance(texts, Mapping):
        return list(_words(texts))
    words = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    for word in words:
        if not isinstance(word, str):
            raise BadInput(f"{word!r} should be text: a module in imports, KEY=VALUE in overrides.")
    return words


def _words(values: Mapping[str, Any], section: str = "") -> Iterator[str]:
    for name, value in values.items():
        key = section + _checked(name)
        if isinstance(value, Mapping):  # its other keys stay as they are
            yield from _words(value, f"{key}.")
        else:
            yield f"{key}={_spelled(key, value)}"


def _checked(key: Any) -> str:
    if not isinstance(key, str) or not key or "=" in key:
        raise BadInput(f"overrides has the key {key!r}. A key is a name, such as 'agent.lr'.")
    return key


def _spelled(key: str, value: Any) -> str:
    """In Hydra's grammar, so that the value arrives with its type."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None:
        return "null"
    if isinstance(value, int | float):
        return str(value).lower()
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return text if _WORD.fullmatch(text) else QuotedString(text, Quote.single).with_quotes()
    if isinstance(value, list | tuple):
        return f"[{','.join(_spelled(key, item) for item in value)}]"
    if isinstance(value, Mapping):
        items = (f"{_checked(name)}: {_spelled(key, item)}" for name, item in value.items())
        return f"{{{','.join(items)}}}"
    part = key.removeprefix("agent.")
    hint = f" Give your own code as the argument {part}=…." if part in ("env", *PARTS) else ""
    raise BadInput(
        f"overrides gives {key} a {type(value).__name__}. A value is a number, text, a boolean, "
        f"None, or a list or dict of those.{hint}"
    )


def named_code(imports: Sequence[str], **own: str | Code | None) -> UserCode:
    if unknown := own.keys() - {"env", *PARTS}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    objects = {
        key if key == "env" else f"agent.{key}": value
        for key, value in own.items()
        if callable(value)
    }
    return UserCode(listed(imports), objects)
