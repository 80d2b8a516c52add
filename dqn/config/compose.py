"""Composing a configuration with Hydra, and putting its errors into plain words."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

import tabular.settings
from dqn.config.validation import keys_of, unknown_key
from dqn.errors import BadInput, did_you_mean
from dqn.settings import Agent, Config

_PACKAGE = Path(__file__).parents[1]
# Inside the package once installed, and beside it in a checkout.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

ConfigStore.instance().store("tabular_settings", dataclasses.asdict(tabular.settings.Settings()))

# Hydra overlooks a `# @package` line that follows a byte-order mark.
_read_header = ConfigSource._get_header_dict
ConfigSource._get_header_dict = staticmethod(  # type: ignore[method-assign]
    lambda config_text: _read_header(config_text.removeprefix("\ufeff"))
)


def compose(overrides: Sequence[str]) -> dict[str, Any]:
    """Leaves Hydra's global instance alone, so that it works inside a user's own Hydra app."""
    loader = ConfigLoaderImpl(create_config_search_path(str(CONFIGS)))
    with plain_errors():
        composed = loader.load_configuration("config", open_kwargs(overrides), RunMode.RUN)
        return to_data(OmegaConf.masked_copy(composed, [str(k) for k in composed if k != "hydra"]))


def open_kwargs(overrides: Sequence[str]) -> list[str]:
    """`env_kwargs` has no fixed keys, so its overrides need no `+`."""
    return [re.sub(r"^\+*(?=env_kwargs[.=])", "++", override) for override in overrides]


def to_data(composed: DictConfig) -> dict[str, Any]:
    with plain_errors():
        return OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)  # type: ignore[return-value]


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
        deep, table = keys_of(Agent, "agent."), keys_of(tabular.settings.Settings, "agent.")
        known = [*keys_of(Config), *dict.fromkeys([*deep, *table])]
        if key in known:
            return f"{key} is not a key of this agent. Add --help to list those that are."
        return unknown_key(key, known)
    return text
