"""The user's own environments, networks, losses and targets, named as `module:name`."""

import importlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from dqn.errors import BadInput
from dqn.settings import PARTS, Config


@dataclass(frozen=True)
class UserCode:
    """What the caller has named. A run's files alone never cause an import or a call."""

    modules: Sequence[str] = ()
    objects: dict[str, Callable[..., Any]] = field(default_factory=dict)  # by key

    @classmethod
    def named_in(
        cls, config: Config, objects: dict[str, Callable[..., Any]] | None = None
    ) -> "UserCode":
        """For a configuration that the caller wrote, and so vouches for."""
        return cls(modules_of(config), objects or {})

    def import_all(self) -> None:
        for module in self.modules:
            _import(module)

    def find(self, key: str, name: str) -> Callable[..., Any] | None:
        """The object that `key=name` stands for. None for a built-in or a registered id."""
        if key in self.objects:
            return self.objects[key]
        module, colon, path = name.partition(":")
        if not colon:
            return None
        if "<" in path or (module == "__main__" and module not in self.modules):
            raise BadInput(
                f"{key}={name} was given as an object and cannot be imported. From Python, give "
                f"it again as {key.removeprefix('agent.')}=…"
            )
        if module not in self.modules:
            raise BadInput(
                f"This run uses {key}={name}, and a run's files never cause an import. If you "
                f"trust that code, add --import {module} (from Python, imports=[{module!r}])."
            )
        found: Any = _import(module)
        for attribute in path.split("."):
            found = getattr(found, attribute, None)
        if callable(found):
            return found
        if key != "env":
            raise BadInput(f"{key}={name}: {module} has no function or class {path}.")
        return None


def modules_of(config: Config) -> list[str]:
    parts = [] if config.is_tabular else [getattr(config.agent, part) or "" for part in PARTS]
    names = [config.env, *parts]
    return list(dict.fromkeys(name.partition(":")[0] for name in names if ":" in name))


def name_of(code: Callable[..., Any]) -> str:
    """Angle brackets mark what cannot be imported again, as in Python's own `<lambda>`."""
    name = getattr(code, "__qualname__", f"<{type(code).__name__}>")
    return f"{code.__module__}:{name}"


def _import(module: str) -> ModuleType:
    # The working directory is searched for this import alone: it may be a stranger's run.
    here = str(Path.cwd())
    sys.path.append(here)
    try:
        importlib.invalidate_caches()
        return importlib.import_module(module)
    except Exception as error:
        raise BadInput(f"{module} cannot be imported: {type(error).__name__}: {error}") from error
    finally:
        sys.path[:] = [entry for entry in sys.path if entry is not here]
