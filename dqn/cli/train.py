"""`dqn train`: the Hydra app."""

import argparse
import sys
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dqn.config import hydra_adapter, own_file, secrets
from dqn.config.compose import CONFIGS, plain_errors, to_data
from dqn.config.overrides import QUIET_HYDRA, add_presets, for_hydra
from dqn.config.validation import validate_new
from dqn.errors import BadInput


def _start(data: dict[str, Any]) -> float | None:
    config = validate_new(data)
    from dqn import api

    return api.start(config).score


def _sweep(loader: ConfigLoader, master: DictConfig) -> None:
    from dqn.sweeps import launch

    launch.start(loader, master)


def _choose_primary(args: argparse.Namespace) -> None:
    if args.overrides and own_file.is_file(args.overrides[0]):
        file, *rest = args.overrides
        args.config_path, args.overrides = own_file.store(Path(file), rest)
        args.config_name = own_file.NAME
    args.config_name = args.config_name or "config"
    args.config_path = str(Path(args.config_path or CONFIGS).resolve())
    if Path(args.config_path) != CONFIGS.resolve():
        args.config_dir = args.config_dir or str(CONFIGS)  # for `defaults: [config, _self_]`


def _composed(args: argparse.Namespace, mode: RunMode) -> Any:
    directories = [args.config_path, *filter(None, [args.config_dir])]
    composed = hydra_adapter.load(directories, args.config_name, args.overrides, mode)
    return OmegaConf.to_container(composed)


def _shown_env_kwargs(args: argparse.Namespace) -> Any:
    """What `--resolve` would resolve, and so print."""
    return _composed(args, RunMode.RUN).get("env_kwargs")


def _narrow_to_first_job(args: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    """Hydra's `--cfg` takes no sweep, so it gets the overrides of the sweep's first job."""
    hydra = _composed(args, RunMode.MULTIRUN)["hydra"]
    is_sweep, args.multirun = args.multirun or hydra["mode"] == RunMode.MULTIRUN, False
    if not is_sweep or not hydra["sweeper"]["_target_"].endswith(".BasicSweeper"):
        return  # another sweeper has no first job until it runs

    def narrow(loader: ConfigLoader, master: DictConfig) -> None:
        from dqn.sweeps.expansion import job_overrides

        jobs = job_overrides(loader, master)
        args.overrides = [*hydra["overrides"]["hydra"], *jobs[0]]
        if jobs[1:]:
            print(f"This is the first of {len(jobs):,} jobs. None is started.", file=sys.stderr)

    as_sweep = vars(args) | {"cfg": None, "resolve": False, "run": False, "multirun": True}
    hydra_adapter.run_app(argparse.Namespace(**as_sweep), parser, lambda _: None, narrow)


def train(argv: list[str]) -> None:
    parser = hydra_adapter.argument_parser()
    parser.prog = "dqn train"
    args = parser.parse_intermixed_args(argv)
    if args.resolve and not (args.cfg or args.help):
        raise BadInput("--resolve goes with --cfg or --help.")
    single: list[dict[str, Any] | BadInput] = []

    def task(composed: DictConfig) -> float | None:
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            return _start(to_data(composed))
        try:  # a single run goes on outside Hydra, which would add a line to each error
            single.append(to_data(composed))
        except BadInput as error:
            single.append(error)
        return None

    with plain_errors():
        _choose_primary(args)
        args.overrides = [*QUIET_HYDRA, *add_presets(for_hydra(args.overrides))]
        if args.cfg and not (args.help or args.hydra_help or args.info or args.shell_completion):
            _narrow_to_first_job(args, parser)
        with secrets.masked(_shown_env_kwargs(args) if args.resolve else None):
            hydra_adapter.run_app(args, parser, task, _sweep)
    for data in single:
        if isinstance(data, BadInput):
            raise data
        _start(data)
