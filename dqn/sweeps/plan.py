"""Giving each job its directory: the one that holds the same run already, or a new one."""

import hashlib
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from secrets import token_hex

import gymnasium

from dqn.config import secrets
from dqn.config.compose import defaults
from dqn.config.identity import env_hash, source_hash
from dqn.config.migrations import ADDED_KEYS, with_older_defaults
from dqn.config.overrides import key_of
from dqn.config.parts import check_parts
from dqn.config.user_code import UserCode
from dqn.config.validation import for_resume, input_runs, protocol, to_yaml, validate
from dqn.errors import BadInput
from dqn.runs import catalog
from dqn.runs.catalog import Entry, Settings
from dqn.runs.run import Run
from dqn.runs.session import is_solved
from dqn.settings import Config
from dqn.sweeps.worker import enqueue
from dqn.text import slug
from dqn.training.environments import env_maker

NAMED_SECTIONS = ("agent.", "atari.", "env_kwargs.")  # in a directory's name even if not swept
MOST_NAMED_KEYS = 4  # the file system limits a name's length
# A run's hash leaves out each key that has the value of older runs, so a new key changes no hash.
IMPLIED = catalog.settings_of(ADDED_KEYS)


@dataclass(frozen=True)
class Job:
    directory: Path
    config: Config
    before: Entry | None  # None for a new run
    has_new_goal: bool = False  # every run must record it, or a report would split the seeds

    @property
    def is_finished(self) -> bool:
        before = self.before
        if before is None or before.status != "finished" or self.has_new_goal:
            return False
        is_stopped = before.stop_step is not None or is_solved(before.eval_return, self.config)
        stays_stopped = is_stopped and before.target_steps == self.config.steps
        return stays_stopped or before.steps >= self.config.steps

    @property
    def is_running(self) -> bool:
        return bool(self.before and self.before.status == "running")

    def check(self, code: UserCode) -> None:
        """Refuse what a job would, as far as that needs neither its machine nor its simulator."""
        config = self.config
        to_yaml(config)
        if self.before:
            Run(self.directory).require_checkpoint()
        check_parts(config, code)
        code.find("env", config.env)
        code.env_kwargs(config)
        if not protocol(config) and not code.find("env", config.env):
            make = env_maker(config, code)
            if config.env.rpartition(":")[2] not in gymnasium.registry:
                make().close()

    def freeze(self) -> None:
        enqueue(Run(self.directory), self.config)

    def has_other_source(self, code: UserCode) -> bool:
        before = self.before
        if before is None or before.source_hash is None:
            return False
        try:
            return before.source_hash != source_hash(self.config, code) or (
                before.env_hash is not None and before.env_hash != env_hash(self.config, code)
            )
        except BadInput:  # code that the user has not named; `check` says so if the job is due
            return False


def sweep_directory(configs: Sequence[Config], runs: Path) -> Path:
    first = configs[0]
    if any((config.name, config.run_dir) != (first.name, first.run_dir) for config in configs):
        raise BadInput("name and run_dir must be the same for all jobs: a sweep has one directory.")
    if first.run_dir is not None:
        return Path(first.run_dir).expanduser()
    return runs / (first.name or f"sweep_{time.strftime('%Y%m%d-%H%M%S')}-{token_hex(3)}")


def plan(configs: Sequence[Config], root: Path, overrides: Sequence[str]) -> list[Job]:
    if (root / "config.yaml").exists():
        raise BadInput(f"{root} holds a single run. Choose another name or run_dir for a sweep.")
    settings = [catalog.settings_of(asdict(config)) for config in configs]
    swept = catalog.differing(settings)
    telling = catalog.distinguishing(settings, ["env", "agent", "seed", *swept])
    varied = [key for key in telling if key not in ("env", "agent", "seed")]
    typed = [key_of(word) for word in overrides]
    named = dict.fromkeys([*varied, *(key for key in typed if key.startswith(NAMED_SECTIONS))])

    def identity(run: Settings, secret: str | None = None) -> str:
        kept = {
            key: value
            for key, value in run.items()
            if (key in varied or not catalog.is_incidental(key)) and value != IMPLIED.get(key)
        }
        kept.setdefault("capture", "true")  # the first release's hashes, in names on disk, had it
        text = json.dumps(kept, sort_keys=True) + (secret or "")
        return hashlib.sha256(text.encode()).hexdigest()[:10]

    # A run is known by its name as well as by its settings, because a resume may have changed them.
    directories = list(catalog.run_directories(root))
    by_name = {directory.name.rpartition("_")[2]: directory for directory in directories}
    by_settings: dict[str, list[Path]] = {}
    for directory in directories:
        with suppress(BadInput):
            by_settings.setdefault(identity(catalog.read_settings(directory)), []).append(directory)

    def existing(config: Config, secret: str | None) -> Job | None:
        run = catalog.settings_of(asdict(config))
        same = by_settings.get(identity(run), [])
        if secret and same:  # a secret's value is not among the settings
            wanted = env_hash(config, UserCode.named_in(config))
            same = [path for path in same if catalog.read_entry(path).env_hash == wanted]
        directory = same[-1] if same else by_name.get(identity(run, secret))
        if directory is None:
            return None
        before = catalog.read_entry(directory)
        return Job(directory, replace(config, steps=max(config.steps, before.target_steps)), before)

    jobs = {}
    for config, run in zip(configs, settings, strict=True):
        secret = secrets.salted_hash(config.env_kwargs)
        job = existing(config, secret) or existing(_as_first_released(config), secret)
        if job is None:
            values = [_label(key, run[key]) for key in named if key in run][:MOST_NAMED_KEYS]
            env, agent = (slug(word)[:30] for word in (config.env.rpartition(":")[2], run["agent"]))
            words = [env, agent, *values, f"seed{config.seed}", identity(run, secret)]
            job = Job(root / "_".join(words), config, None)
        jobs[job.directory] = job
    return list(jobs.values())


def _as_first_released(config: Config) -> Config:
    """What the same command meant to the first release, whose runs it must still find."""
    return _with_relative_paths(validate(with_older_defaults(asdict(config), defaults())))


def _with_relative_paths(config: Config) -> Config:
    """As the first release saved the paths of other runs: as they were typed."""
    here = Path.cwd()
    paths = {
        key: str(path.relative_to(here))
        for key, path in input_runs(config).items()
        if path.is_relative_to(here)
    }
    return replace(config, agent=replace(config.agent, **paths)) if paths else config


def _label(key: str, value: str) -> str:
    """`agent.loss_kwargs.delta` and 2 → `loss.delta-2`. A long key loses its start."""
    short = (key.partition(".")[2] or key).replace("_kwargs.", ".")
    if key in ("agent.warm_start", "agent.policy"):
        value = Path(value).name
    return slug(f"{short[-23:]}-{slug(value)[:16]}")


def plan_resume(entries: Sequence[Entry], overrides: Sequence[str]) -> list[Job]:
    jobs = []
    for entry in entries:
        saved = Run(entry.directory).config
        config = for_resume(saved, overrides)
        if (entry.checkpoint_steps or 0) >= config.steps + config.num_envs:
            raise BadInput(
                f"steps={config.steps}: {entry.name} is already at step {entry.checkpoint_steps:,}."
            )
        jobs.append(Job(entry.directory, config, entry, config.eval.stop_at != saved.eval.stop_at))
    return jobs
