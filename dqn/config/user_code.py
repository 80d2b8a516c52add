"""The user's own environments, networks, losses and targets, named as `module:name`."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium

from dqn.config import secrets
from dqn.errors import BadInput
from dqn.settings import PARTS, Config

# `--import oc.env:NAME` allows a run to read that environment variable. As it is listed among the
# modules, it reaches a sweep's workers and every command that is printed.
VARIABLE = "oc.env:"
# Those that the docs use. Any other name may be a typo, or a stranger's package on PyPI.
PACKAGES = ("minigrid", "minatar", "highway_env")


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
            if not module.startswith(VARIABLE):
                _import(module)

    def allowing(self, overrides: Sequence[str]) -> "UserCode":
        """With the environment variables that these overrides refer to."""
        named = [VARIABLE + name for name in secrets.variables(list(overrides))]
        return replace(self, modules=list(dict.fromkeys([*self.modules, *named])))

    def env_kwargs(self, config: Config) -> dict[str, Any]:
        """The environment's arguments, with the values of secrets. Never write or print them."""
        for name in secrets.variables(config.env_kwargs):
            if VARIABLE + name not in self.modules and not self._names_env(config.env):
                raise BadInput(
                    f"This run gives the environment variable {name} to env={config.env}, and a "
                    "run's files never cause one to be read. If you trust that environment, add "
                    f"--import {VARIABLE}{name} (from Python, imports=['{VARIABLE}{name}'])."
                )
        return secrets.resolve(config.env_kwargs)

    def _names_env(self, env: str) -> bool:
        if spec := gymnasium.registry.get(env):
            maker = spec.entry_point
            env = name_of(maker) if callable(maker) else str(maker)
        return "env" in self.objects or (":" in env and env.partition(":")[0] in self.modules)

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
    """All that `--import` has to name for this configuration."""
    parts = [] if config.is_tabular else [getattr(config.agent, part) or "" for part in PARTS]
    modules = [name.partition(":")[0] for name in (config.env, *parts) if ":" in name]
    if ":" not in config.env:  # naming an environment's module allows its variables too
        modules += [VARIABLE + name for name in secrets.variables(config.env_kwargs)]
    return list(dict.fromkeys(modules))


def name_of(code: Callable[..., Any]) -> str:
    """Angle brackets mark what cannot be imported again, as in Python's own `<lambda>`."""
    if isinstance(code, partial):
        module, _, name = name_of(code.func).partition(":")
        shown = [_shown(value) for value in code.args]
        shown += [f"{key}={_shown(value)}" for key, value in sorted(code.keywords.items())]
        return f"{module}:<{name.rpartition('.')[2].strip('<>')}({', '.join(shown)})>"
    if hasattr(code, "__qualname__"):
        return f"{getattr(code, '__module__', None) or type(code).__module__}:{code.__qualname__}"
    # An object's coefficients. Whole numbers are left out, because they may be counters.
    shown = [
        f"{key}={value}"
        for key in inspect.signature(inspect.getattr_static(type(code), "__init__")).parameters
        if isinstance(value := getattr(code, key, None), float)
    ]
    arguments = f"({', '.join(shown)})" if shown else ""
    return f"{type(code).__module__}:<{type(code).__name__}{arguments}>"


def _shown(value: Any) -> str:
    """Other text than an environment's id may be a secret."""
    is_id = isinstance(value, str) and re.fullmatch(r"[\w/-]+-v\d+", value)
    return str(value) if is_id or value is None or isinstance(value, int | float) else "..."


def _import(module: str) -> ModuleType:
    # The working directory is searched for this import alone: it may be a stranger's run.
    here = str(Path.cwd())
    sys.path.append(here)
    try:
        importlib.invalidate_caches()
        return importlib.import_module(module)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError) and error.name in PACKAGES:
            cause += f". Install it with: pip install {error.name}"
        raise BadInput(f"{module} cannot be imported: {cause}") from error
    finally:
        sys.path[:] = [entry for entry in sys.path if entry is not here]
