"""From plain data to a validated `Config`, and back."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import TypeAdapter, ValidationError

import tabular.settings
from dqn.envs.games import find_game
from dqn.errors import BadInput, did_you_mean
from dqn.settings import PARTS, STRICT, Agent, Config

KINDS = {"atari", "other", "tabular", "monte_carlo"}  # of run: a preset may give each a value
RESUMABLE = (
    *("steps", "device", "threads", "precision", "capture", "agent.replay.store"),
    *("env_workers", "env_worker_timeout", "eval.*", "checkpoint.*", "log.*"),
)
PART_ARGUMENTS = tuple(f"{part}_kwargs" for part in PARTS)  # keys of `agent`
OPEN_SECTIONS = ("env_kwargs", *(f"agent.{key}" for key in PART_ARGUMENTS))  # they take any keys
_OUT_OF_RANGE = ("greater_than_equal", "less_than_equal", "too_short", "too_long")


def validate(data: dict[str, Any]) -> Config:
    """Choose the values for this kind of run, and check every key."""
    schema = agent_schema(data)
    is_tabular = schema is not Agent
    env = data.get("env")
    is_atari = isinstance(env, str) and find_game(env) is not None
    kind = "tabular" if is_tabular else "atari" if is_atari else "other"
    kinds = [kind, "other"]
    if isinstance(data.get("agent"), dict) and data["agent"].get("target") == "monte_carlo":
        kinds.insert(0, "monte_carlo")
    config = _parse(Config, {k: _for_kind(v, kinds, k) for k, v in data.items()}, prefix="")
    if is_tabular:
        _refuse_parts(config.agent)
    agent = _parse(schema, config.agent, prefix="agent.")
    config = dataclasses.replace(config, agent=agent if is_tabular else _tidied(agent))
    if game := find_game(config.env, config.atari.protocol):
        atari = dataclasses.replace(config.atari, protocol=game[1])
        config = dataclasses.replace(config, env=game[0], atari=atari)
    _check_together(config, is_atari)
    return config


def validate_new(data: dict[str, Any]) -> Config:
    """For a run that is about to start. It may be resumed from any directory."""
    config = validate(data)
    paths = {key: str(path.resolve()) for key, path in input_runs(config).items()}
    return dataclasses.replace(config, agent=dataclasses.replace(config.agent, **paths))


def input_runs(config: Config) -> dict[str, Path]:
    """The other runs that this one reads at its start, by the key of `agent` that names each."""
    key = "policy" if config.is_tabular else "warm_start"
    value = getattr(config.agent, key)
    built_in = ("uniform", "optimal") if config.is_tabular else ()
    if not value or not isinstance(value, str) or value in built_in:
        return {}
    try:
        return {key: Path(value).expanduser()}
    except RuntimeError:  # `~name` of no user
        return {key: Path(value)}


def agent_schema(data: dict[str, Any]) -> type:
    is_tabular = isinstance(data.get("agent"), dict) and "algorithm" in data["agent"]
    return tabular.settings.Settings if is_tabular else Agent


def _for_kind(value: Any, kinds: list[str], key: str) -> Any:
    """Where there is a value for each kind of run, take that of the first of `kinds` with one."""
    if not isinstance(value, dict) or key in OPEN_SECTIONS:
        return value
    if value and value.keys() <= KINDS:
        return next((value[kind] for kind in kinds if kind in value), None)
    return {name: _for_kind(item, kinds, f"{key}.{name}") for name, item in value.items()}


def _refuse_parts(agent: dict[str, Any]) -> None:
    for key in (*PARTS, *PART_ARGUMENTS):
        # A tabular agent has an `exploration` too, but only its built-in rules.
        if key in agent and (key != "exploration" or ":" in str(agent[key])):
            own = "A rule of your own in " if key == "exploration" else ""
            raise BadInput(
                f"{own}agent.{key} is for deep agents, and agent={agent['algorithm']} is tabular."
            )


def _tidied(agent: Agent) -> Agent:
    """Equal settings get one spelling, which is the one that `config.yaml` gives back."""
    changes = {key: _plain(getattr(agent, key), f"agent.{key}") for key in PART_ARGUMENTS}
    if agent.train_every and float(agent.train_every).is_integer():
        changes["train_every"] = int(agent.train_every)
    return dataclasses.replace(agent, **changes)


def _plain(value: Any, key: str) -> Any:
    if isinstance(value, dict) and all(type(name) in (str, int) for name in value):
        return {name: _plain(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, key) for item in value]
    if getattr(value, "shape", None) == ():  # one of NumPy's numbers
        value = value.item()
    if type(value) is float and math.isnan(value):
        raise BadInput(f"{key}=nan: should be a number.")
    if value is not None and type(value) not in (bool, int, float, str):
        raise BadInput(
            f"{key} holds a {type(value).__name__}, and should hold only numbers, text, lists and "
            "mappings. Bind other arguments to your function with functools.partial."
        )
    return value


@cache
def _adapter(schema: type) -> TypeAdapter:
    return TypeAdapter(tuple[schema], config=STRICT)  # type: ignore[valid-type]


def _parse(schema: type, data: Any, prefix: str) -> Any:
    try:
        (parsed,) = _adapter(schema).validate_python([data])
    except ValidationError as error:
        raise BadInput(_explain(error.errors(), schema, prefix)) from None
    given = flatten(data)
    for key, value in flatten(dataclasses.asdict(parsed)).items():
        if _has_boolean(given.get(key)) and not _has_boolean(value):
            wanted = "be a number" if isinstance(given[key], bool) else "hold only numbers"
            raise BadInput(f"{prefix}{key}={given[key]}: should {wanted}.")
    return parsed


def _has_boolean(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_boolean, value))
    return isinstance(value, bool)


def _explain(errors: list[Any], schema: type, prefix: str) -> str:
    """One sentence on the first bad key. An unknown key comes first: it explains a missing one."""
    first = min(errors, key=lambda error: error["type"] != "unexpected_keyword_argument")
    path = ".".join(map(str, first["loc"][1:]))
    if first["type"] == "unexpected_keyword_argument":
        return unknown_key(prefix + path, list(keys_of(schema, prefix)) if prefix else all_keys())
    if first["type"] == "missing":
        return f"The configuration lacks the key {prefix}{path}."
    if first["type"] == "dataclass_type":
        inside = [key for key in keys_of(schema, prefix) if key.startswith(prefix + path)]
        name = (prefix + path).rstrip(".")
        return f"{name}={first['input']}: {name} is a section. Set {', '.join(inside[:8])}."
    # A choice of types reports once for each type, with the type's name after the key.
    key = next((k for k in keys_of(schema) if f"{path}.".startswith(f"{k}.")), None)
    if key is None and first["type"] == "value_error":  # a check across a section's keys
        reason = str(first["ctx"]["error"]).removesuffix(".")
        return f"{'' if reason.startswith(prefix) else prefix}{reason}."
    key = key or path
    about = [e for e in errors if f"{'.'.join(map(str, e['loc'][1:]))}.".startswith(f"{key}.")]
    given = first["input"]
    if in_list := [error for error in about if isinstance(error["loc"][-1], int)]:
        reason = in_list[0]["msg"].removeprefix("Input ")
        return f"{prefix}{key}={given}: {in_list[0]['input']} {reason}."
    # Of 0 for a count, that it is no list says nothing.
    about = [error for error in about if error["type"] in _OUT_OF_RANGE][-1:] or about
    reasons = {
        error["msg"].removeprefix("Input ").removeprefix("Value error, "): None for error in about
    }
    allowed = ", or ".join(reasons).replace("or should be", "or")
    return f"{prefix}{key}={given}: {allowed}."


def all_keys() -> list[str]:
    """Of the run, of deep agents and of tabular ones."""
    agents = [*keys_of(Agent, "agent."), *keys_of(tabular.settings.Settings, "agent.")]
    return list(dict.fromkeys([*keys_of(Config), *agents]))


def unknown_key(key: str, known: Sequence[str]) -> str:
    last = key.rpartition(".")[2]
    last = {"learning_rate": "lr", "alpha": "lr", "discount": "gamma"}.get(last, last)
    same_end = [other for other in known if other.endswith(f".{last}")]
    hint = f" Did you mean {same_end[0]}?" if len(same_end) == 1 else did_you_mean(key, known)
    return f"There is no key {key}.{hint or ' `dqn train --help` lists the keys.'}"


def keys_of(schema: Any, prefix: str = "") -> Iterator[str]:
    for field in dataclasses.fields(schema):
        if dataclasses.is_dataclass(field.type):
            yield from keys_of(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name


def _check_together(config: Config, is_atari: bool) -> None:
    if not is_atari and config.atari.protocol != "auto" and ":" in config.env:
        raise BadInput(
            f"atari.protocol={config.atari.protocol} cannot apply to env={config.env}, which "
            "makes its own environment."
        )
    for key, usual, why_not_on_atari in [
        ("env_workers", 0, "Atari's emulators have threads of their own"),
        ("frame_stack", 1, "Atari always stacks 4 frames"),
    ]:
        if (value := getattr(config, key)) != usual and (is_atari or config.is_tabular):
            why = why_not_on_atari if is_atari else "it does not apply to a tabular agent"
            raise BadInput(f"{key}={value}: {why}.")
    if is_atari and config.action_mask is True:
        raise BadInput("action_mask=true: Atari games have no masks.")
    if config.is_tabular:
        if is_atari:
            raise BadInput(
                f"agent={config.agent.algorithm} is tabular, and env={config.env} gives pixels. "
                "Choose an environment with discrete states, such as Taxi-v4, or a deep agent."
            )
        if config.num_envs != 1:
            raise BadInput(f"num_envs={config.num_envs}: a tabular agent has one environment.")
        if config.device.startswith("cuda"):
            raise BadInput(f"device={config.device}: a tabular agent runs on the CPU.")
        return
    least = (config.agent.horizon + (4 if is_atari else config.frame_stack)) * config.num_envs
    if not config.agent.rollout_steps and config.agent.replay.capacity < least:
        raise BadInput(
            f"agent.replay.capacity={config.agent.replay.capacity}: should be at least {least}, to "
            f"hold one {config.agent.horizon}-step transition of {config.num_envs} environments."
        )


def flatten(data: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` → `{"a.b": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in data.items():
        nested = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def agent_name(config: Config) -> str:
    return config.agent.algorithm if config.is_tabular else config.agent.name


def protocol(config: Config) -> str | None:
    return config.atari.protocol if find_game(config.env) else None


def to_yaml(config: Config) -> str:
    """Without `run_dir`, so that the text repeats the run in a new directory."""
    data = dataclasses.asdict(config) | {"run_dir": None}
    try:
        return _requoted(yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=False))
    except (yaml.YAMLError, OmegaConfBaseException):
        raise BadInput(
            "env_kwargs should hold only numbers, text, lists and mappings. For other arguments, "
            "give a function as env."
        ) from None


@lru_cache(maxsize=1)
def _requoted(text: str) -> str:
    """OmegaConf quotes the strings that it would read back as numbers; PyYAML does not."""
    return OmegaConf.to_yaml(yaml.load(text, yaml.CSafeLoader))


def read_yaml(path: Path) -> dict[str, Any]:
    """Interpolations stay text, so a stranger's file runs no resolver."""
    try:
        loaded = OmegaConf.create(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, AssertionError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise BadInput(f"{path} cannot be read: {' '.join(str(error).split())}") from None
    if not isinstance(loaded, DictConfig):
        raise BadInput(f"{path} should hold a mapping of keys to values.")
    return OmegaConf.to_container(loaded, resolve=False)  # type: ignore[return-value]


def may_change(key: str) -> bool:
    """Whether a resumed run may have another value for this key."""
    return any(fnmatchcase(key, pattern) for pattern in RESUMABLE)


def for_resume(config: Config, overrides: Sequence[str]) -> Config:
    """Apply `KEY=VALUE` overrides, and refuse those that would make it another run."""
    data = dataclasses.asdict(config)
    before = flatten(data)
    for override in overrides:
        key, equals, text = override.lstrip("+").partition("=")
        if not equals:
            raise BadInput(f"{override} should have the form KEY=VALUE, as in steps=2e7.")
        if key not in before and key != "agent":
            raise BadInput(unknown_key(key, list(before)))
        try:
            value = OmegaConf.to_container(OmegaConf.from_dotlist([f"v={text}"]))["v"]  # type: ignore[index,call-overload]
        except (yaml.YAMLError, OmegaConfBaseException):
            raise BadInput(f"{override}: the value cannot be read.") from None
        if may_change(key):
            *sections, last = key.split(".")
            section = data
            for name in sections:
                section = section[name]
            section[last] = value
        elif value != (old := before.get(key, agent_name(config))):
            raise BadInput(
                f"{override} would corrupt the run, which was made with {key}={old}. "
                f"A resume may change {', '.join(RESUMABLE)}."
            )
    return validate(data)
