"""All that uses `hydra._internal` or patches one of Hydra's classes. Check it at each upgrade."""

import argparse
import os
from collections.abc import Callable, Sequence
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import _run_hydra, create_config_search_path, get_args_parser
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigSource
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

# Hydra overlooks a `# @package` line that follows a byte-order mark.
_read_header = ConfigSource._get_header_dict
ConfigSource._get_header_dict = staticmethod(  # type: ignore[method-assign]
    lambda config_text: _read_header(config_text.removeprefix("\ufeff"))
)


def load(
    directories: Sequence[str], name: str, overrides: Sequence[str], mode: RunMode
) -> DictConfig:
    """Leaves Hydra's global instance alone, so that it works inside a user's own Hydra app."""
    search_path = create_config_search_path(directories[0])
    for directory in directories[1:]:
        search_path.append("command-line", f"file://{directory}", SearchPathQuery(provider="main"))
    if mode == RunMode.MULTIRUN:
        setup_globals()  # the resolvers that launchers' settings use
    return ConfigLoaderImpl(search_path).load_configuration(name, list(overrides), mode)


def argument_parser() -> argparse.ArgumentParser:
    return get_args_parser()


def run_app(
    args: argparse.Namespace,
    parser: argparse.ArgumentParser,
    task: Callable[[DictConfig], Any],
    sweep: Callable[[ConfigLoader, DictConfig], None],
) -> None:
    """Do what `@hydra.main` does, with `sweep` in the place of Hydra's basic sweeper.

    That one would compose each job as it starts, and stop at the first that fails.
    """
    original = Hydra.multirun

    def multirun(hydra: Hydra, **call: Any) -> Any:
        master = hydra.compose_config(call["config_name"], call["overrides"], RunMode.MULTIRUN)
        if not master.hydra.sweeper._target_.endswith(".BasicSweeper"):
            return original(hydra, **call)  # a search chooses its jobs as it goes
        return sweep(hydra.config_loader, master)

    version.setbase("1.3")
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then passes errors on instead of printing them
    Hydra.multirun = multirun  # type: ignore[method-assign,assignment]
    try:
        _run_hydra(args, parser, task, args.config_path, args.config_name)
    finally:
        Hydra.multirun = original  # type: ignore[method-assign]


def combinations(overrides: list[Override]) -> list[list[str]]:
    """The overrides of each job of a sweep."""
    return BasicSweeper.split_arguments(overrides, None)[0]


def apply_overrides(overrides: list[Override], config: DictConfig) -> None:
    ConfigLoaderImpl._apply_overrides_to_config(overrides, config)


def make_launcher(
    loader: ConfigLoader, task: Callable[[DictConfig], Any], config: DictConfig
) -> Launcher:
    context = HydraContext(config_loader=loader, callbacks=Callbacks())
    return Plugins.instance().instantiate_launcher(context, task, config)
