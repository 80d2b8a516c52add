"""Giving each job its directory: the one that holds the same run already, or a new one."""

import hashlib
import json
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import gymnasium

from dqn.config.identity import source_hash
from dqn.config.user_code import UserCode
from dqn.config.validation import for_resume, protocol, to_yaml
from dqn.errors import BadInput
from dqn.runs import catalog
from dqn.runs.catalog import Entry, Settings
from dqn.runs.run import Run
from dqn.settings import Config
from dqn.sweeps.worker import enqueue
from dqn.text import slug
from dqn.training.environments import env_maker

NAMED_SECTIONS = ("agent.", "atari.", "env_kwargs.")  # in a directory's name even if not swept
MOST_NAMED_KEYS = 4  # the file system limits a name's length


@dataclass(frozen=True)
class Job:
    directory: Path
    config: Config
    before: Entry | None  # None for a new run

    @property
    def is_finished(self) -> bool:
        before = self.before
        return bool(before and before.status == "finished" and before.steps >= self.config.steps)

    @property
    def is_running(self) -> bool:
        return bool(self.before and self.before.status == "running")

    def check(self, code: UserCode) -> None:
        """Refuse what a job would, as far as that needs neither its machine nor its simulator."""
        config = self.config
        to_yaml(config)
        if self.before:
            Run(self.directory).require_checkpoint()
        if not config.is_tabular:
            for key in ("network", "loss", "target"):
                code.find(f"agent.{key}", getattr(config.agent, key))
        if not protocol(config) and not code.find("env", config.env):
            make = env_maker(config, code)
            if config.env.rpartition(":")[2] not in gymnasium.registry:
                make().close()

    def freeze(self) -> None:
        enqueue(Run(self.directory), self.config)

    def has_other_source(self, code: UserCode) -> bool:
        known = (None, source_hash(self.config, code))
        return bool(self.before and self.before.source_hash not in known)


def sweep_directory(configs: Sequence[Config], runs: Path) -> Path:
    first = configs[0]
    if any((config.name, config.run_dir) != (first.name, first.run_dir) for config in configs):
        raise BadInput("name and run_dir must be the same for all jobs: a sweep has one directory.")
    if first.run_dir is not None:
        return Path(first.run_dir).expanduser()
    return runs / (first.name or f"sweep_{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")


def plan(configs: Sequence[Config], root: Path, overrides: Sequence[str]) -> list[Job]:
    if (root / "config.yaml").exists():
        raise BadInput(f"{root} holds a single run. Choose another name or run_dir for a sweep.")
    settings = [catalog.settings_of(asdict(config)) for config in configs]
    swept = catalog.differing(settings)
    telling = catalog.distinguishing(settings, ["env", "agent", "seed", *swept])
    varied = [key for key in telling if key not in ("env", "agent", "seed")]
    typed = [word.lstrip("+").partition("=")[0] for word in overrides]
    named = dict.fromkeys([*varied, *(key for key in typed if key.startswith(NAMED_SECTIONS))])

    def identity(run: Settings) -> str:
        kept = {k: v for k, v in run.items() if k in varied or not catalog.is_incidental(k)}
        return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()[:10]

    # A run is known by its name as well as by its settings, because a resume may have changed them.
    directories = list(catalog.run_directories(root))
    existing = {directory.name.rpartition("_")[2]: directory for directory in directories}
    for directory in directories:
        with suppress(BadInput):
            existing[identity(catalog.read_settings(directory))] = directory

    jobs = {}
    for config, run in zip(configs, settings, strict=True):
        if identity(run) in existing:
            directory = existing[identity(run)]
            before = catalog.read_entry(directory)
            steps = max(config.steps, before.target_steps)
            jobs[directory] = Job(directory, replace(config, steps=steps), before)
            continue
        values = [f"{key.partition('.')[2] or key}-{run[key]}" for key in named if key in run]
        env = config.env.rpartition(":")[2]
        words = [env, run["agent"], *values[:MOST_NAMED_KEYS], f"seed{config.seed}"]
        directory = root / "_".join([*(slug(word)[:30] for word in words), identity(run)])
        jobs[directory] = Job(directory, config, None)
    return list(jobs.values())


def plan_resume(entries: Sequence[Entry], overrides: Sequence[str]) -> list[Job]:
    jobs = []
    for entry in entries:
        config = for_resume(Run(entry.directory).config, overrides)
        if (entry.checkpoint_steps or 0) >= config.steps + config.num_envs:
            raise BadInput(
                f"steps={config.steps}: {entry.name} is already at step {entry.checkpoint_steps:,}."
            )
        jobs.append(Job(entry.directory, config, entry))
    return jobs
