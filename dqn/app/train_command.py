"""`dqn train`: the Hydra app."""

import os
from pathlib import Path

from hydra import version
from hydra._internal.utils import _run_hydra, get_args_parser
from omegaconf import DictConfig

from dqn.app.compose import CONFIGS, open_kwargs, plain_errors, to_data
from dqn.app.config import validate
from dqn.errors import BadInput

# The run directory is ours, so Hydra makes none and logs nothing. They are overrides, not YAML,
# so that they also hold when a run's own config.yaml is the primary configuration.
QUIET_HYDRA = [
    "hydra.run.dir=.",
    "hydra.output_subdir=null",
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
]


def task(composed: DictConfig) -> float | None:
    config = validate(to_data(composed))
    from dqn.app import lifecycle

    return lifecycle.start(config).score


def train(argv: list[str]) -> None:
    parser = get_args_parser()
    parser.prog = "dqn train"
    args = parser.parse_intermixed_args(argv)
    if args.overrides and "=" not in args.overrides[0] and args.overrides[0].endswith(".yaml"):
        file = Path(args.overrides.pop(0))
        if not file.is_file():
            raise BadInput(f"{file} is not a file.")
        args.config_path, args.config_name = str(file.parent), file.name
    if args.config_path is not None:
        args.config_path = str(Path(args.config_path).resolve())
        args.config_dir = args.config_dir or str(CONFIGS)  # for `defaults: [config, _self_]`
    if args.resolve and not (args.cfg or args.help):
        raise BadInput("--resolve goes with --cfg or --help.")
    sweep = ["hydra.sweep.dir=runs", "hydra.sweep.subdir=."]
    args.overrides = [*QUIET_HYDRA, *sweep, *open_kwargs(args.overrides)]
    version.setbase("1.3")
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then passes errors on instead of printing them
    with plain_errors():
        _run_hydra(args, parser, task, str(CONFIGS), "config")
