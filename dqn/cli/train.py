"""`dqn train`: the Hydra app."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import _run_hydra, get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from dqn.config.compose import CONFIGS, open_kwargs, plain_errors, to_data
from dqn.config.validation import validate
from dqn.errors import BadInput

# The run directory is ours, so Hydra makes none and logs nothing. They are overrides, not YAML,
# so that they also hold when a run's own config.yaml is the primary configuration.
QUIET_HYDRA = [
    "hydra.run.dir=.",
    "hydra.sweep.dir=runs",
    "hydra.sweep.subdir=.",
    "hydra.output_subdir=null",
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
]
SWEEP_PRESETS = ("launcher", "games")  # config groups that describe a sweep, not one run

_hydra_multirun = Hydra.multirun


def _start(data: dict[str, Any]) -> float | None:
    config = validate(data)
    from dqn import api

    return api.start(config).score


def _multirun(hydra: Hydra, **call: Any) -> None:
    """Hydra's own would compose each job as it starts, and stop at the first that fails."""
    master = hydra.compose_config(call["config_name"], call["overrides"], RunMode.MULTIRUN)
    if not master.hydra.sweeper._target_.endswith(".BasicSweeper"):
        return _hydra_multirun(hydra, **call)  # a search chooses its jobs as it goes
    from dqn.sweeps import launch

    launch.start(hydra.config_loader, master)


def add_presets(overrides: Sequence[str]) -> list[str]:
    """These groups have no default, and need no `+` all the same."""
    return [f"+{word}" if word.partition("=")[0] in SWEEP_PRESETS else word for word in overrides]


def train(argv: list[str]) -> None:
    parser = get_args_parser()
    parser.prog = "dqn train"
    args = parser.parse_intermixed_args(argv)
    first = args.overrides[0] if args.overrides else ""
    if first.endswith(".yaml") and ("=" not in first or Path(first).is_file()):
        file = Path(args.overrides.pop(0))
        if not file.is_file():
            raise BadInput(f"{file} is not a file.")
        args.config_path, args.config_name = str(file.parent), file.name
    if args.config_path is not None:
        args.config_path = str(Path(args.config_path).resolve())
        args.config_dir = args.config_dir or str(CONFIGS)  # for `defaults: [config, _self_]`
    if args.resolve and not (args.cfg or args.help):
        raise BadInput("--resolve goes with --cfg or --help.")
    args.overrides = [*QUIET_HYDRA, *add_presets(open_kwargs(args.overrides))]
    Hydra.multirun = _multirun  # type: ignore[method-assign,assignment]
    version.setbase("1.3")
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then passes errors on instead of printing them
    single: list[dict[str, Any]] = []

    def task(composed: DictConfig) -> float | None:
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            return _start(to_data(composed))
        single.append(to_data(composed))  # run outside Hydra, which would add a line to each error
        return None

    with plain_errors():
        _run_hydra(args, parser, task, str(CONFIGS), "config")
    for data in single:
        _start(data)
