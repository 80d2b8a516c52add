"""From a Hydra multirun's overrides to the validated configuration of each job."""

import copy
from functools import cache
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf, open_dict

from dqn.cli.train import SWEEP_PRESETS
from dqn.config.compose import to_data
from dqn.config.validation import validate
from dqn.errors import BadInput
from dqn.settings import Config


def typed_overrides(master: DictConfig) -> list[str]:
    """As they were typed: an interpolation in one is for each job to resolve."""
    given: Any = OmegaConf.to_container(master.hydra.overrides)
    return [*given["task"], *given["hydra"]]


def expand(loader: ConfigLoader, master: DictConfig) -> list[Config]:
    parser = OverridesParser.create(config_loader=loader)
    sweeper: Any = OmegaConf.to_container(master.hydra.sweeper)
    params = [f"{key}={value}" for key, value in (sweeper["params"] or {}).items()]
    parsed = parser.parse_overrides([*params, *typed_overrides(master)])
    overrides = [override for override in parsed if not override.is_hydra_override()]
    for override in overrides:
        if override.key_or_group in SWEEP_PRESETS and override.is_sweep_override():
            raise BadInput(f"{override.input_line}: a sweep takes one {override.key_or_group}.")

    @cache
    def composed(shared: tuple[str, ...]) -> DictConfig:
        config = loader.load_sweep_config(master, list(shared))
        with open_dict(config):
            del config["hydra"]
        return config

    def job(words: list[str]) -> Config:
        # Composing is slow, and most jobs differ only in these two plain values.
        own = [word for word in words if word.startswith(("env=", "seed="))]
        config = copy.deepcopy(composed(tuple(word for word in words if word not in own)))
        ConfigLoaderImpl._apply_overrides_to_config(parser.parse_overrides(own), config)
        return validate(to_data(config))

    jobs = [job(words) for words in BasicSweeper.split_arguments(overrides, None)[0]]
    if not jobs:
        raise BadInput("This sweep has no job: one of its ranges is empty.")
    return jobs
