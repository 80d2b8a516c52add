"""The runs under a directory, and the settings that tell them apart."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ConfigDict, ValidationError

from dqn.config.migrations import with_added_keys
from dqn.config.validation import flatten
from dqn.errors import BadInput
from dqn.runs.run import Run
from dqn.runs.summary import Summary

Settings = dict[str, str]  # each flat key's value, as it would be typed

# Where and on what a run is made, and what it writes down. None changes what is learned.
INCIDENTAL = (
    *("name", "run_dir", "device", "threads", "capture", "agent.replay.store"),
    *("env_workers", "env_worker_timeout", "eval.every", "checkpoint.*", "log.*"),
)


class Entry(Summary):
    """A run and its summary. One whose summary cannot be used has the status `unreadable`."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True, extra="ignore")

    directory: Path
    name: str
    hardware: str | None = None  # these two are of `Training.machine`
    threads: int | None = None


def read_entry(directory: Path, name: str | None = None) -> Entry:
    place: dict[str, Any] = {"directory": directory, "name": name or directory.resolve().name}
    try:
        return Entry(**Run(directory).summary | place)
    except BadInput as error:
        cause = str(error)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"summary.json has {first['loc'][0]}={first['input']}: {first['msg']}."
    return Entry(**place, status="unreadable", error=cause)


def run_directories(root: Path) -> Iterator[Path]:
    """At any depth, and through links, each of which is followed once."""
    seen = set()
    for folder, inner, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        is_run = "config.yaml" in files and ("summary.json" in files or "episodes.csv" in files)
        if is_run and real not in seen:
            yield Path(folder)
        ends_here = real in seen or is_run
        inner[:] = [] if ends_here else sorted(name for name in inner if name[0] != ".")
        seen.add(real)


def find_runs(directory: str | os.PathLike[str]) -> list[Entry]:
    root = Path(directory).expanduser()
    if not root.is_dir():
        raise BadInput(f"{directory} is not a directory.")
    entries = [
        read_entry(path, None if path == root else path.relative_to(root).as_posix())
        for path in run_directories(root)
    ]
    if not entries:
        raise BadInput(f"There is no run in {directory} or below it.")
    return entries


def settings_of(data: dict[str, Any]) -> Settings:
    """`agent` stands for the name of a deep agent, or the algorithm of a tabular one."""
    flat = flatten(data)
    agent = flat.pop("agent.algorithm", None) or flat.pop("agent.name", None)
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in ({"agent": agent} | flat).items()
        if value != {}
    }


def read_settings(directory: Path) -> Settings:
    """Not validated, which is many times faster and also reads the runs of other releases."""
    path = directory / "config.yaml"
    try:
        data = yaml.load(path.read_text(encoding="utf-8-sig"), yaml.CSafeLoader)
        if not isinstance(data, dict) or not {"env", "seed", "steps"} <= data.keys():
            raise ValueError("it lacks env, seed or steps")
        return settings_of(with_added_keys(data))
    except (OSError, ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise BadInput(f"{path} cannot be read: {' '.join(str(error).split())}") from None


@cache
def is_incidental(key: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in INCIDENTAL)


def differing(runs: Sequence[Settings]) -> list[str]:
    keys = dict.fromkeys(key for settings in runs for key in settings)
    return [key for key in keys if len({settings.get(key) for settings in runs}) > 1]


def distinguishing(runs: Sequence[Settings], keys: Iterable[str]) -> list[str]:
    """Of `keys`, those that tell runs apart which the keys before them do not."""
    chosen: list[str] = []
    kinds = 1
    for key in keys:
        more = len({tuple(settings.get(k) for k in (*chosen, key)) for settings in runs})
        if more > kinds:
            chosen, kinds = [*chosen, key], more
    return chosen
