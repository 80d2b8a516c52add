"""An agent's replaceable parts, built in or the user's own, with their arguments checked."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from dqn.config.user_code import UserCode
from dqn.errors import BadInput, did_you_mean
from dqn.settings import PARTS, Agent, Config

# How many arguments the framework gives to each part's function.
_GIVEN = {"network": 1, "loss": 2, "target": 3, "auxiliary": 1, "exploration": 1}
# What a part's class gets when it is built, if it has a parameter of that name.
SIZES = ("shape", "actions", "features")


def check_parts(config: Config, code: UserCode) -> None:
    """Refuse wrong names and arguments, without building anything."""
    for part in () if config.is_tabular else PARTS:
        settings = config.agent
        if getattr(settings, f"{part}_kwargs") or ":" in (getattr(settings, part) or ""):
            _arguments(part, settings, find_part(part, settings, code), dict.fromkeys(SIZES))


def own_parts(settings: Agent) -> list[str]:
    return [part for part in PARTS if ":" in (getattr(settings, part) or "")]


def find_part(part: str, settings: Agent, code: UserCode) -> Callable[..., Any] | None:
    """The function or class. None for a built-in network, or where there is no auxiliary loss."""
    name = getattr(settings, part)
    if name is None or (own := code.find(f"agent.{part}", name)) is not None:
        return name and own
    from dqn.agent import exploration, losses, targets  # only now, since they load torch

    if part == "target":
        return targets.choose_target(settings)
    return (losses.LOSSES | exploration.EXPLORATIONS).get(name)


def make_part(
    part: str, settings: Agent, code: UserCode, sizes: Mapping[str, Any] | None = None
) -> Any:
    """A function with its arguments filled in, or an instance of a class.

    A network's class is not built yet, because it is called with the observation's shape.
    """
    found = find_part(part, settings, code)
    arguments = _arguments(part, settings, found, sizes or {})
    if found is None or part == "network" or not inspect.isclass(found):
        return partial(found, **arguments) if found and arguments else found
    try:
        return found(**arguments)
    except BadInput:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise BadInput(
            f"agent.{part}={getattr(settings, part)} cannot be built: {cause}"
        ) from error


def _arguments(
    part: str, settings: Agent, found: Callable[..., Any] | None, sizes: Mapping[str, Any]
) -> dict[str, Any]:
    key, named = f"agent.{part}_kwargs", f"agent.{part}={getattr(settings, part)}"
    given = dict(getattr(settings, f"{part}_kwargs"))
    is_module = not inspect.isclass(found) and hasattr(found, "forward")
    if given and (found is None or is_module):
        why = "is built already" if is_module else "takes no arguments"
        raise BadInput(f"{key}.{min(given)}: {named} {why}.")
    signature = _signature(found)
    if signature is None or is_module:
        return given
    is_built = inspect.isclass(found) and part != "network"
    positional = 0 if is_built else _GIVEN[part]
    try:
        filled = signature.bind_partial(*[None] * positional).arguments
    except TypeError:
        raise BadInput(f"{named} should take {positional} positional arguments.") from None
    parameters = [p for p in signature.parameters.values() if p.name not in filled]
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)
    takes = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    for name, value in given.items():
        if name in takes:
            given[name] = _validated(value, takes[name], f"{key}.{name}")
        elif not takes_any:
            hint = did_you_mean(name, takes) or f" It takes {', '.join(takes) or 'none'}."
            raise BadInput(f"{key}.{name}: {named} has no such argument.{hint}")
    offered = {name: size for name, size in sizes.items() if is_built and name in takes}
    for name, parameter in takes.items():
        if parameter.default is parameter.empty and name not in offered | given:
            raise BadInput(f"{named} needs the argument {name}: set {key}.{name}.")
    return offered | given


def _signature(found: Callable[..., Any] | None) -> inspect.Signature | None:
    for evaluate in (True, False):  # an annotation may name what only a type checker imports
        with suppress(NameError, TypeError, ValueError):
            return inspect.signature(found, eval_str=evaluate)  # type: ignore[arg-type]
    return None


def _validated(value: Any, parameter: inspect.Parameter, key: str) -> Any:
    """Against the parameter's annotation, if that is a type of plain data."""
    if parameter.annotation is parameter.empty or isinstance(parameter.annotation, str):
        return value
    try:
        adapter = TypeAdapter(parameter.annotation, config=ConfigDict(allow_inf_nan=False))
        return adapter.validate_python(value)
    except PydanticUserError:
        return value
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Input ")
        raise BadInput(f"{key}={value}: {reason}.") from None
