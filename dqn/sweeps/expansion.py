"""From a Hydra multirun's overrides to the validated configuration of each job."""

import copy
import math
from functools import cache
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep
from omegaconf import DictConfig, OmegaConf, open_dict

from dqn.config import hydra_adapter
from dqn.config.compose import to_data
from dqn.config.overrides import SWEEP_PRESETS, for_hydra
from dqn.config.validation import validate_new
from dqn.errors import BadInput
from dqn.settings import Config

MOST_JOBS = 100_000


def typed_overrides(master: DictConfig) -> list[str]:
    """As they were typed: an interpolation in one is for each job to resolve."""
    given: Any = OmegaConf.to_container(master.hydra.overrides)
    return [*given["task"], *given["hydra"]]


def job_overrides(loader: ConfigLoader, master: DictConfig) -> list[list[str]]:
    """Those of each job, in order, and without Hydra's own."""
    parser = OverridesParser.create(config_loader=loader)
    sweeper: Any = OmegaConf.to_container(master.hydra.sweeper)
    params = [f"{key}={value}" for key, value in (sweeper["params"] or {}).items()]
    parsed = parser.parse_overrides([*for_hydra(params), *typed_overrides(master)])
    overrides = [override for override in parsed if not override.is_hydra_override()]
    for override in overrides:
        if override.key_or_group in SWEEP_PRESETS and override.is_sweep_override():
            raise BadInput(f"{override.input_line}: a sweep takes one {override.key_or_group}.")
    # Of two overrides of one key, the later one counts.
    count = math.prod({o.get_key_element(): _choices(o) for o in overrides}.values())
    if count == 0:
        raise BadInput("This sweep has no job: one of its ranges is empty.")
    if count > MOST_JOBS:
        raise BadInput(f"This sweep has {count:,} jobs, and the limit is {MOST_JOBS:,}.")
    return hydra_adapter.combinations(overrides)


def expand(loader: ConfigLoader, master: DictConfig) -> list[Config]:
    parser = OverridesParser.create(config_loader=loader)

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
        hydra_adapter.apply_overrides(parser.parse_overrides(own), config)
        return validate_new(to_data(config))

    return [job(words) for words in job_overrides(loader, master)]


def _choices(override: Override) -> int:
    """A range is counted without being listed."""
    sweep: Any = override.value()
    if not isinstance(sweep, RangeSweep):
        return sum(1 for _ in override.sweep_iterator()) if override.is_discrete_sweep() else 1
    try:
        return max(math.ceil((sweep.stop - sweep.start) / sweep.step), 0)  # type: ignore[operator]
    except (ArithmeticError, ValueError):
        raise BadInput(f"{override.input_line}: this range has no end.") from None
