"""`${oc.env:NAME}` under `env_kwargs`: the reference is saved and shown, and never its value."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn.errors import BadInput

# Only these forms are ever resolved, so a run's file can call no other resolver.
_VARIABLE = r"\$\{\s*oc\.env\s*:\s*(\w+)\s*(?:,[^${}]*)?\}"
REFERENCE = re.compile(rf"\$\{{\s*oc\.decode\s*:\s*{_VARIABLE}\s*\}}|{_VARIABLE}")
SHORT = 6  # a value of fewer characters is hidden only where it stands as a word of its own

_resolved: dict[str, str] = {}  # each spelling of a value that was read, and its reference


def map_text(data: Any, change: Callable[[str], Any]) -> Any:
    """A copy of nested lists and mappings, with each text changed."""
    if type(data) is dict:
        return {key: map_text(value, change) for key, value in data.items()}
    if type(data) in (list, tuple):
        return type(data)(map_text(value, change) for value in data)
    return change(data) if isinstance(data, str) else data


def _references(data: Any) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []
    map_text(data, lambda text: found.extend(REFERENCE.finditer(text)))
    return found


def variables(data: Any) -> list[str]:
    """The environment variables that `data` refers to."""
    return list(dict.fromkeys(match[1] or match[2] for match in _references(data)))


def resolve(data: Any) -> Any:
    """Call this through `UserCode.env_kwargs`, which checks that the user has allowed it."""

    def filled(text: str) -> Any:
        whole = REFERENCE.fullmatch(text)
        return _read(whole) if whole else REFERENCE.sub(lambda match: str(_read(match)), text)

    return map_text(data, filled)


def _read(reference: re.Match[str]) -> Any:
    name = reference[1] or reference[2]
    if text := os.environ.get(name):
        in_urls = [encode(text, errors="replace") for encode in (quote, quote_plus)]
        spellings = [text, repr(text)[1:-1], *in_urls]
        _resolved.update(dict.fromkeys(spellings, f"${{oc.env:{name}}}"))
    try:
        return OmegaConf.to_container(OmegaConf.create([reference[0]]), resolve=True)[0]  # type: ignore[index]
    except OmegaConfBaseException:
        fault = "is not set" if text is None else "has a value that cannot be decoded"
        raise BadInput(
            f"env_kwargs has {reference[0]}, and the environment variable {name} {fault}."
        ) from None


def hide(text: str) -> str:
    """`text`, with each value that this process has resolved replaced by its reference."""
    if not _resolved:
        return text
    values = [
        re.escape(value) if len(value) >= SHORT else rf"(?<![\w.]){re.escape(value)}(?!\.?\w)"
        for value in sorted(_resolved, key=len, reverse=True)
    ]
    pattern = "|".join([_VARIABLE, *values])  # a reference stays, so hiding twice does no harm
    return re.sub(pattern, lambda match: _resolved.get(match[0], match[0]), text)


def salted_hash(data: Any) -> str | None:
    """Of the values that `data` refers to. Call this only where `resolve` may be called."""
    values = {match[0]: _read(match) for match in _references(data)}
    return _slow_hash(repr(sorted(values.items())), " ".join(sorted(values))) if values else None


@cache
def _slow_hash(text: str, salt: str) -> str:
    """A password's hash. Its salt is no stored number, so that all of a user's machines agree."""
    key = hashlib.scrypt(
        text.encode(), salt=f"dqn-lab {salt}".encode(), n=2**15, r=8, p=1, maxmem=2**26, dklen=8
    )
    return key.hex()


@contextmanager
def masked(data: Any) -> Iterator[None]:
    """A block in which the variables that `data` refers to resolve to their own references."""
    before = {name: os.environ.get(name) for name in variables(data)}
    os.environ.update({name: f"${{oc.env:{name}}}" for name in before})
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
