"""A run directory: its name, its lock, its configuration and its summary."""

import json
import os
import re
import secrets
import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dqn.config.migrations import with_added_keys
from dqn.config.validation import agent_name, read_yaml, validate
from dqn.errors import BadInput
from dqn.files import FORMAT, DamagedFile, check_format, write_text
from dqn.settings import Config

FILES = ("config.yaml", "summary.json", "episodes.csv", "evaluations.csv", "policy.safetensors")


@dataclass(frozen=True)
class Run:
    directory: Path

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
        path = self.directory / "summary.json"
        try:
            summary = json.loads(path.read_text(encoding="utf-8-sig"))
            version, _ = summary["format"], summary["status"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DamagedFile(f"{path} is missing or damaged: {error}") from None
        check_format(version, path)
        return summary

    @property
    def summary(self) -> dict[str, Any]:
        """A run whose process died could not say so itself, and is shown as `interrupted`."""
        summary = self.recorded()
        if summary["status"] == "running" and not self._is_locked():
            summary = self.recorded()  # it may have ended this very moment
            if summary["status"] == "running":
                summary |= {"status": "interrupted", "error": "Its process died."}
        return summary

    @property
    def score(self) -> float | None:
        """The mean return of the final evaluation."""
        summary = self.summary
        return summary["eval_return"] if summary["status"] == "finished" else None

    def write_summary(self, summary: dict[str, Any]) -> None:
        text = json.dumps({"format": FORMAT} | summary, indent=2)
        write_text(self.directory / "summary.json", text + "\n")

    def _is_locked(self) -> bool:
        try:
            with FileLock(self.directory / "run.lock", timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # someone else's directory: what it says is all that can be known
            return True

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The operating system drops this lock when its process ends, in whatever way."""
        lock = FileLock(self.directory / "run.lock")
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0.5)  # a reader holds it for an instant
        except Timeout:
            raise BadInput(f"{self.directory} is in use by a run that is still going.") from None
        except OSError as error:
            raise BadInput(f"{self.directory} cannot be written: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def require_checkpoint(self) -> None:
        """Deleting a finished run's checkpoint is no fault, but it cannot be extended after."""
        if not (self.directory / "checkpoint").is_dir():
            raise BadInput(f"{self.directory} cannot be extended: its checkpoint is missing.")

    def refuse_to_overwrite(self) -> None:
        for name in (*FILES, "checkpoint"):
            if (self.directory / name).exists():
                raise BadInput(
                    f"{self.directory} already holds a run ({name}). Choose another run_dir, or "
                    f"continue it with: {command('dqn', 'resume', self.directory)}"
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
