"""`dqn train -m` and `dqn resume SWEEP`."""

import itertools
import logging
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.types import RunMode
from omegaconf import DictConfig

from dqn import machine
from dqn.config import hydra_adapter
from dqn.config.compose import CONFIGS, plain_errors
from dqn.config.overrides import QUIET_HYDRA, add_presets, for_hydra
from dqn.config.user_code import UserCode, modules_of
from dqn.errors import BadInput, RunFailed
from dqn.files import write_text
from dqn.reports.status import tally
from dqn.runs.catalog import find_runs, read_entry
from dqn.runs.run import command
from dqn.sweeps import cluster, pool, shares
from dqn.sweeps.expansion import expand, typed_overrides
from dqn.sweeps.plan import Job, plan, plan_resume, sweep_directory
from dqn.text import counted, number, printable

logger = logging.getLogger(__name__)

LAUNCHER_FILE = "launcher.txt"  # how a sweep went to a cluster: shown to the user, never obeyed


def start(loader: ConfigLoader, master: DictConfig) -> None:
    configs = expand(loader, master)
    root = sweep_directory(configs, Path(master.hydra.sweep.dir))
    modules = list(dict.fromkeys(module for config in configs for module in modules_of(config)))
    _run(plan(configs, root, typed_overrides(master)), root, master, UserCode(modules))


def resume(
    directory: str | os.PathLike[str], overrides: Sequence[str], imports: Sequence[str]
) -> None:
    root, entries = Path(directory).expanduser(), find_runs(directory)
    code = UserCode(imports).allowing(overrides)
    code.import_all()
    launching = [word for word in overrides if _is_about_launcher(word)]
    changes = [word for word in overrides if word not in launching]
    with plain_errors():
        words = [*QUIET_HYDRA, "hydra.job.name=dqn", *add_presets(for_hydra(launching))]
        master = hydra_adapter.load([str(CONFIGS)], "config", words, RunMode.MULTIRUN)
    if master.device != "auto":  # the preset's
        changes.insert(0, f"device={master.device}")
    jobs = plan_resume(entries, changes)
    if not launching and not all(job.is_finished for job in jobs):
        with suppress(FileNotFoundError):
            before = (root / LAUNCHER_FILE).read_text(encoding="utf-8", errors="replace").strip()
            raise BadInput(
                f"{root} was sent to a cluster with: {printable(before)}. Name its launcher again, "
                "or launcher=local to run the jobs here."
            )
    _run(jobs, root, master, code)


def _is_about_launcher(word: str) -> bool:
    return word.lstrip("+").startswith(("launcher=", "hydra/launcher=", "hydra.launcher."))


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _run(jobs: list[Job], root: Path, master: DictConfig, code: UserCode) -> None:
    due = [job for job in jobs if not job.is_finished and not job.is_running]
    if older := sum(job.has_other_source(code) for job in jobs):
        logger.warning(
            "The source code has changed since %s of this sweep began. What is done is not done "
            "again, and a report keeps each version apart. To repeat it all, use another name.",
            counted(older, "run"),
        )
    if running := sum(job.is_running for job in jobs):
        logger.warning("Running already, and left unchanged: %s.", counted(running, "job"))
    if due:
        _launch(due, len(jobs), root, master, code)
    states = [read_entry(job.directory).status for job in jobs]
    if not {"finished", "running"}.issuperset(states):
        raise RunFailed(
            f"{tally(states)} To see why: {command('dqn', 'status', root)}\n"
            f"To run what is unfinished: {_again(root, master, code)}"
        )
    print(tally(states) + ("" if due else " Nothing is left to start."))
    print(f"Report: {printable(command('dqn', 'report', root))}")


def _launch(due: list[Job], total: int, root: Path, master: DictConfig, code: UserCode) -> None:
    configs, directories = [job.config for job in due], [job.directory for job in due]
    launcher = master.hydra.launcher
    kind = launcher._target_.rpartition(".")[2]
    here = []
    if kind in ("BasicLauncher", "JoblibLauncher"):
        n_jobs = launcher.get("n_jobs", 1)
        gpus = [] if n_jobs == 1 else shares.visible_gpus(configs)
        here = shares.share_out(configs, n_jobs, machine.usable_cores(), gpus)
    elif kind == "SlurmLauncher":
        if not shutil.which("sbatch"):
            raise BadInput("Slurm's sbatch is not on this machine's PATH.")
        shares.check_threads(configs, launcher.cpus_per_task or launcher.cpus_per_gpu or 1)
    for job in due:
        job.check(code)
    for job in due:
        job.freeze()

    ended = itertools.count(1)

    def on_end(directory: Path) -> None:
        entry = read_entry(directory)
        scored = entry.status == "finished" and entry.eval_return is not None
        detail = f"score {number(entry.eval_return)}" if scored else entry.error
        outcome = f"{entry.status}: {detail}" if detail else entry.status
        _say(f"[{next(ended)}/{len(due)}] {entry.name} {outcome}")

    pace = f"{len(here)} at a time" if here else "through the launcher's queue"
    _say(f"{len(due):,} of {counted(total, 'job')} to run, {pace}.")
    _say(f"Progress: {command('dqn', 'status', root)}")
    try:
        if here:
            (root / LAUNCHER_FILE).unlink(missing_ok=True)
            pool.run_jobs(directories, here, code.modules, on_end, to_log=len(here) > 1)
        else:
            write_text(root / LAUNCHER_FILE, command(*_launcher_words(master)) + "\n")
            cluster.submit(directories, root, master, code.modules, on_end)
    except KeyboardInterrupt:
        if here:
            _say(f"Interrupted. To continue: {_again(root, master, code)}")
        else:
            _say("No longer waiting. The jobs that were submitted go on; scancel stops them.")
        raise


def _launcher_words(master: DictConfig) -> list[str]:
    words = filter(_is_about_launcher, typed_overrides(master))
    return [word.replace("+launcher=", "launcher=") for word in words]


def _again(root: Path, master: DictConfig, code: UserCode) -> str:
    imports = [word for module in code.modules for word in ("--import", module)]
    return printable(command("dqn", "resume", root, *_launcher_words(master), *imports))
