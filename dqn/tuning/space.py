"""A search space: the values that each key may take, and the file that describes them."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from dqn.config.validation import flatten, read_yaml, validate_new
from dqn.errors import BadInput
from dqn.settings import Config

Params = dict[str, Any]  # a value for each searched key
# Beside the agent's keys. Any other would change the task, its budget or how it is scored.
SEARCHABLE = ("num_envs", "frame_stack", "observation_keys", "max_image_side", "atari.frame_size")


@dataclass(frozen=True)
class Range:
    """Of whole numbers, if both ends are `int`."""

    low: float
    high: float
    log: bool = False

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def extremes(self) -> list[Any]:
        return [self.low, self.high]

    def __contains__(self, value: Any) -> bool:
        return type(value) in (int, float) and self.low <= value <= self.high

    def rounded(self, value: float) -> float:
        """To about three digits that matter, which people can read and type."""
        scale = min(self.high - self.low, value if self.log else math.inf)
        return min(max(round(value, 2 - math.floor(math.log10(scale))), self.low), self.high)

    def as_data(self) -> Any:
        return {"low": self.low, "high": self.high} | ({"log": True} if self.log else {})


@dataclass(frozen=True)
class Choice:
    values: list[Any]

    @property
    def extremes(self) -> list[Any]:
        return self.values

    def __contains__(self, value: Any) -> bool:
        return value in self.values

    def as_data(self) -> Any:
        return list(self.values)  # a copy, or YAML would write shared choices as an alias


Space = dict[str, Range | Choice]


def with_params(config: Config, params: Params) -> Config:
    """Validated. The values are taken as they are: none is an interpolation."""
    data = asdict(config)
    for key, value in params.items():
        *sections, last = key.split(".")
        section = data
        for name in sections:
            if not isinstance(section := section.setdefault(name, {}), dict):
                raise BadInput(f"There is no key {key}.")
        section[last] = value
    return validate_new(data)


def as_words(params: Params) -> list[str]:
    """As they would be typed."""
    return [
        f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
        for key, value in params.items()
    ]


def as_data(space: Space) -> dict[str, Any]:
    return {key: values.as_data() for key, values in space.items()}


def as_yaml(space: Space) -> str:
    return yaml.safe_dump(as_data(space), default_flow_style=None, sort_keys=False)


def read_space(path: Path, config: Config) -> Space:
    present = flatten(asdict(config))
    try:
        entries = _entries(read_yaml(path))
        return {key: _parse(key, entry, present.get(key)) for key, entry in entries.items()}
    except BadInput:
        raise
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None


def _entries(data: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted keys, whether the file has those or sections."""
    entries: dict[str, Any] = {}
    for key, value in data.items():
        is_section = isinstance(value, dict) and any(
            isinstance(inner, dict | list) for inner in value.values()
        )
        entries |= _entries(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return entries


def _parse(key: str, entry: Any, present: Any) -> Range | Choice:
    if not key.startswith("agent.") and key not in SEARCHABLE:
        raise ValueError(
            f"{key} cannot be searched. A space takes the keys that begin with `agent.`, and "
            f"{', '.join(SEARCHABLE)}."
        )
    if "${" in str(entry):
        raise ValueError(f"{key} has an interpolation, and a space takes only plain values.")
    if isinstance(entry, list) and entry:
        return Choice(entry)
    if not isinstance(entry, dict) or entry.keys() - {"log"} != {"low", "high"}:
        raise ValueError(
            f"{key} should be a list of choices, such as [1, 3], or a range, such as "
            "{low: 1e-4, high: 1e-2, log: true}."
        )
    low, high, log = entry["low"], entry["high"], entry.get("log", False)
    if not all(type(end) in (int, float) and abs(end) <= 1e15 for end in (low, high)):
        raise ValueError(f"{key} should have numbers of at most 1e15 as low and high.")
    if low >= high:
        raise ValueError(f"{key} should have low below high.")
    if not isinstance(log, bool) or (log and low <= 0):
        raise ValueError(f"{key} should have log: false, or log: true with low above 0.")
    # The key's own value knows better than the spelling: 1e4 can be a count, and 1 a fraction.
    kinds = {type(present)} if type(present) in (int, float) else {type(low), type(high)}
    kind = int if kinds == {int} and low == int(low) and high == int(high) else float
    return Range(kind(low), kind(high), log)
