"""A run directory: its name, configuration, summary and curves, and whether it can be resumed."""

import json
import os
import re
import secrets
import shlex
import subprocess
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dqn.config.migrations import ADDED_KEYS, with_added_keys
from dqn.config.validation import agent_name, flatten, may_change, read_yaml, validate
from dqn.errors import BadInput
from dqn.files import DamagedFile
from dqn.notebook import markup
from dqn.runs import csv_logs, lock
from dqn.runs.checkpoints import Checkpoint, newest_checkpoint
from dqn.runs.summary import Summary, read_summary, write_summary
from dqn.settings import Config
from dqn.text import number

if TYPE_CHECKING:  # pandas and Matplotlib are slow to import, and training needs neither
    from pandas import DataFrame

    from dqn.notebook.plots import Plot

FILES = ("config.yaml", "summary.json", "episodes.csv", "evaluations.csv", "policy.safetensors")


@dataclass(frozen=True)
class Run:
    """It can be used wherever its directory can."""

    directory: Path

    def __fspath__(self) -> str:
        return os.fspath(self.directory)

    def __str__(self) -> str:
        return os.fspath(self.directory)

    @classmethod
    def open(cls, directory: str | os.PathLike[str]) -> "Run":
        run = cls(Path(directory).expanduser())
        if not run.directory.is_dir():
            raise BadInput(f"{directory} is not a directory.")
        if not (run.directory / "config.yaml").is_file():
            raise BadInput(f"{directory} is not a run directory: it has no config.yaml.")
        return run

    @property
    def config(self) -> Config:
        with suppress(DamagedFile):  # a later format may have keys that this release would refuse
            self.recorded()
        path = self.directory / "config.yaml"
        data = read_yaml(path)
        try:
            return validate(with_added_keys(data))
        except BadInput as error:
            raise BadInput(f"{path}: {error}") from None

    def recorded(self) -> dict[str, Any]:
        """`summary.json` as it was written."""
        return read_summary(self.directory)

    def last_summary(self) -> Summary | None:
        """None if the file is missing or damaged: the checkpoint holds all that it said."""
        try:
            return Summary(**self.recorded())
        except DamagedFile:
            return None

    @property
    def summary(self) -> dict[str, Any]:
        """A run whose process died could not say so itself, and is shown as `interrupted`."""
        summary = self.recorded()
        if summary["status"] == "running" and not lock.is_held(self.directory):
            summary = self.recorded()  # it may have ended this very moment
            if summary["status"] == "running":
                summary |= {"status": "interrupted", "error": "Its process died."}
        return summary

    @property
    def score(self) -> float | None:
        """The mean return of the final evaluation."""
        summary = self.summary
        return summary["eval_return"] if summary["status"] == "finished" else None

    @property
    def episodes(self) -> "DataFrame":
        """`episodes.csv`: a row for each training episode."""
        return self._table("episodes.csv")

    @property
    def evaluations(self) -> "DataFrame":
        """`evaluations.csv`: a row for each episode of each evaluation."""
        return self._table("evaluations.csv")

    @property
    def metrics(self) -> "DataFrame":
        """TensorBoard's curves, with the step as the index and a column for each tag."""
        from dqn.notebook import frames

        return frames.read_scalars(self.directory)

    def _table(self, name: str) -> "DataFrame":
        from dqn.notebook import frames

        whole = self.summary["status"] == "finished"
        return frames.read_csv(self.directory / name, csv_logs.COLUMNS[name], whole)

    def plot(self, *tags: str) -> "Plot":
        """A Matplotlib figure of the returns, or of the `metrics` that `tags` name."""
        from dqn.notebook import plots

        summary = Summary(**self.summary)
        title = f"{summary.agent} on {summary.env}, seed {summary.seed}"
        if tags:
            return plots.metrics(self.metrics, tags, title)
        return plots.returns(self.episodes, self.evaluations, title)

    def _repr_html_(self) -> str:
        facts, png = {"Run": str(self)}, None
        try:
            summary = Summary(**self.summary)
            facts["State"] = ": ".join(filter(None, [summary.status, summary.error]))
            facts["Steps"] = f"{summary.steps:,} of {summary.target_steps:,}"
            facts["Score"] = number(self.score) or "none"
            png = self.plot()._repr_png_() if summary.steps else None
        except BadInput as error:
            facts["Problem"] = str(error)
        return markup.card(facts, png)

    def write_summary(self, summary: Summary | dict[str, Any]) -> None:
        write_summary(self.directory, summary)

    def writing(self) -> AbstractContextManager[None]:
        """Only one process at a time writes a run."""
        return lock.holding(self.directory)

    def has_work(self) -> bool:
        """Whether starting again from step 0 would destroy something that was saved."""
        if (self.directory / "policy.safetensors").exists():
            return True
        if any(self.directory.glob("checkpoint/state-*.safetensors")):
            return True
        if (summary := self.last_summary()) is None:  # nothing says that the logs are unsaved
            return any((self.directory / name).exists() for name in csv_logs.COLUMNS)
        return summary.status == "finished" or summary.checkpoint_steps is not None

    def require_checkpoint(self) -> Checkpoint | None:
        """Refuse a run that cannot be resumed, from its files alone and without changing any.

        The result is the checkpoint to resume from, or None if the run has saved nothing yet.
        """
        self.last_summary()  # refuses one that was edited
        folder = self.directory / "checkpoint"
        try:
            checkpoint = newest_checkpoint(folder)
            if checkpoint is None and self.has_work():
                fault = "holds no state" if folder.is_dir() else "is missing"
                raise DamagedFile(f"its checkpoint {fault}.")
        except DamagedFile as error:
            raise DamagedFile(
                f"{self} cannot be resumed: {error} Nothing was changed. Put the files back, or "
                f"train again with its settings, which are in {self.directory / 'config.yaml'}."
            ) from None
        if checkpoint is not None:
            self._refuse_edited_config(checkpoint.state["config"])
            csv_logs.check(self.directory / "episodes.csv", checkpoint.step)
            evaluated = checkpoint.state["books"]["evaluated"]
            csv_logs.check(self.directory / "evaluations.csv", evaluated)
        return checkpoint

    def _refuse_edited_config(self, saved: dict[str, Any]) -> None:
        config = self.config
        now = json.loads(json.dumps(flatten(asdict(config))))
        saved = {key: value for key, value in ADDED_KEYS.items() if key in now} | saved
        for key in saved.keys() | now.keys():
            if (
                saved.get(key, {}) != now.get(key, {})  # an empty section has no keys inside
                and not may_change(key)
                and key not in ("run_dir", "name")
            ):
                raise BadInput(
                    f"{self.directory / 'config.yaml'} has {key}={now.get(key)}, and the "
                    f"checkpoint was made with {saved.get(key)}. Put that value back."
                )

    def refuse_to_overwrite(self, how_to_resume: str) -> None:
        for name in (*FILES, "checkpoint"):
            if (self.directory / name).exists():
                raise BadInput(
                    f"{self.directory} already holds a run ({name}). Choose another run_dir, or "
                    f"continue it with: {how_to_resume}"
                )


def new_directory(config: Config) -> Path:
    if config.run_dir is not None:
        return Path(config.run_dir).expanduser()
    words = (config.env.rpartition(":")[2], agent_name(config), f"seed{config.seed}")
    label = "_".join(re.sub(r"[^\w.-]+", "-", word).strip("-.")[:60] for word in words)
    unique = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    return Path("runs", config.name or "", f"{label}_{unique}")


def command(*words: object) -> str:
    """A line that can be pasted into a shell, whatever its paths hold."""
    texts = [f"./{w}" if isinstance(w, Path) and str(w)[0] == "-" else str(w) for w in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)
