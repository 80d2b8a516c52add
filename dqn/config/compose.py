"""Composing a configuration with Hydra, and putting its errors into plain words."""

import copy
import dataclasses
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

import tabular.settings
from dqn.config import hydra_adapter, secrets
from dqn.config.overrides import for_hydra
from dqn.config.validation import all_keys, flatten, unknown_key, validate
from dqn.errors import BadInput, did_you_mean
from dqn.settings import Config

_PACKAGE = Path(__file__).parents[1]
# Inside the package once installed, and beside it in a checkout.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

_SECTIONS = {field.name for field in dataclasses.fields(Config)}

ConfigStore.instance().store("tabular_settings", dataclasses.asdict(tabular.settings.Settings()))


def compose(overrides: Sequence[str]) -> dict[str, Any]:
    words = for_hydra(overrides)
    presets = tuple(word for word in words if re.fullmatch(r"agent=\w+", word))
    with plain_errors():
        rest = OverridesParser.create().parse_overrides([w for w in words if w not in presets])
        if not all(map(_sets_one_value, rest)):
            return to_data(_load(words))
        # Composing takes longer than a small run, so a loop of them does it once for each preset.
        edited = max(path.stat().st_mtime_ns for path in CONFIGS.rglob("*.yaml"))
        composed = OmegaConf.create(_preset(presets, edited))
        OmegaConf.set_struct(composed, True)
        hydra_adapter.apply_overrides(rest, composed)
        return to_data(composed)


def _sets_one_value(override: Override) -> bool:
    section = override.key_or_group.partition(".")[0]
    is_key = "." in override.key_or_group if section == "agent" else section in _SECTIONS
    return is_key and override.package is None and not override.is_sweep_override()


@lru_cache(maxsize=32)
def _preset(words: tuple[str, ...], edited: int) -> dict[Any, Any]:
    return OmegaConf.to_container(_load(words))  # type: ignore[return-value]


def _load(words: Sequence[str]) -> DictConfig:
    composed = hydra_adapter.load([str(CONFIGS)], "config", words, RunMode.RUN)
    return OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])


@cache
def defaults() -> dict[str, Any]:
    """Those for Atari, by their dotted keys."""
    return flatten(dataclasses.asdict(validate(compose([]))))


def to_data(composed: DictConfig) -> dict[str, Any]:
    """Resolve every interpolation, except the references to secrets under `env_kwargs`."""
    references: dict[str, str] = {}  # by the plain word that stands in for each meanwhile

    def stand_in(reference: re.Match[str]) -> str:
        word = f"_secret_{len(references)}_"
        references[word] = reference[0]
        return word

    def set_aside(text: str) -> str:
        rest = secrets.REFERENCE.sub(stand_in, text)
        if re.search(r"\$\{\s*oc\.env\b", rest):
            raise BadInput(
                f"env_kwargs has {text}, which cannot be saved as a reference. Write "
                "${oc.env:NAME} or ${oc.env:NAME,DEFAULT}, with no interpolation inside."
            )
        return rest

    def put_back(text: str) -> str:
        return re.sub(r"_secret_\d+_", lambda word: references.get(word[0], word[0]), text)

    with plain_errors():
        written: Any = OmegaConf.to_container(composed)
        arguments = secrets.map_text(written.get("env_kwargs"), set_aside)
        if references:
            composed = copy.deepcopy(composed)
            composed.env_kwargs = arguments
        data: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    return secrets.map_text(data, put_back) if references else data


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeError) as error:
        raise BadInput(_explain(error)) from None
    except ValueError as error:
        if not str(error).startswith("Config group override must be"):
            raise
        raise BadInput(
            "agent, launcher and games take a preset's name; --help lists them."
        ) from None


def _explain(error: Exception) -> str:
    text = " ".join(str(error).split("Config search path")[0].split("See https://")[0].split())
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        options = ", ".join(error.options)
        return f"There is no {group}={name}.{did_you_mean(name, error.options)} Choices: {options}."
    if isinstance(error, OverrideParseException):
        return f"{error.override} cannot be read as KEY=VALUE: {text}"
    if match := re.match(r"Could not override '([^']*)'\. To append to your config", text):
        key = match[1]
        known = all_keys()
        if key in known:
            return f"{key} is not a key of this agent. Add --help to list those that are."
        return unknown_key(key, known)
    return text
