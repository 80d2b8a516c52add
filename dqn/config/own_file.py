"""`dqn train FILE`: a user's own YAML file, or a run's `config.yaml`, as the configuration."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.config_store import ConfigStore

from dqn.config.compose import CONFIGS
from dqn.config.migrations import with_added_keys
from dqn.config.overrides import SWEEP_PRESETS, key_of
from dqn.config.validation import agent_schema, flatten, keys_of, read_yaml
from dqn.errors import BadInput
from dqn.settings import Config

NAME = "own_file"  # in Hydra's ConfigStore


class Primary(NamedTuple):
    directory: Path  # where Hydra finds the configurations that the file's `defaults` name
    overrides: list[str]


def is_file(word: str) -> bool:
    return word.endswith((".yaml", ".yml")) and ("=" not in word or Path(word).is_file())


def store(file: Path, overrides: Sequence[str]) -> Primary:
    """Give Hydra the file under `NAME`, with the defaults for what it leaves out."""
    if not file.is_file():
        raise BadInput(f"{file} is not a file.")
    data, directory, presets = read_yaml(file), file.parent, {}
    if "defaults" not in data:
        directory, typed = CONFIGS, set(map(key_of, overrides))
        presets = {
            group: data.pop(group)
            for group in ("agent", *SWEEP_PRESETS)
            if isinstance(data.get(group), str)
        }
        data = _nested(data)
        agent = data["agent"] if isinstance(data.get("agent"), dict) else {}
        named = agent.get("algorithm") or agent.get("name")
        if named and "agent" in typed:
            raise BadInput(
                f"{file} sets up the agent {named}, so agent=… cannot choose another. "
                "Override its keys, as in agent.gamma=0.9."
            )
        if _is_complete(saved := with_added_keys(data)):
            data = saved  # a run's file: today's defaults have no part in repeating it
        else:
            data["defaults"] = ["config", "_self_"]
            if "algorithm" in agent or (CONFIGS / "agent" / f"{named}.yaml").is_file():
                presets.setdefault("agent", named)
        presets = {group: name for group, name in presets.items() if group not in typed}
    ConfigStore.instance().store(NAME, data)
    return Primary(directory, [*(f"{key}={name}" for key, name in presets.items()), *overrides])


def _nested(data: dict[str, Any]) -> dict[str, Any]:
    """`agent.lr: 0.1` means what it does on the command line, and can go with `agent: rainbow`."""
    nested = {key: value for key, value in data.items() if "." not in str(key)}
    for key in [key for key in data if key not in nested]:
        *sections, last = str(key).split(".")
        section = nested
        for name in sections:
            section = section.setdefault(name, {})
            if not isinstance(section, dict):
                raise BadInput(f"{key} cannot be set, because {name} is set to {section}.")
        section[last] = data[key]
    return nested


def _is_complete(data: dict[str, Any]) -> bool:
    paths = [key.split(".") for key in flatten(data)]
    given = {".".join(path[:end]) for path in paths for end in range(1, len(path) + 1)}
    return given >= {*keys_of(Config), *keys_of(agent_schema(data), "agent.")}
