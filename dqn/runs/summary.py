"""`summary.json`: how a run stands, for people and programs that do not open its checkpoint."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from dqn.errors import BadInput
from dqn.files import FORMAT, DamagedFile, check_format, write_text


class Summary(BaseModel):
    """Further keys are kept as they are: those of `Training.machine`, and any that a user adds."""

    model_config = ConfigDict(extra="allow")

    format: int = FORMAT
    status: str = "pending"  # or running, finished, failed, interrupted
    error: str | None = None
    env: str | None = None
    agent: str | None = None
    seed: int | None = None
    protocol: str | None = None
    steps: int = 0
    target_steps: int = 0
    updates: int = 0
    checkpoint_steps: int | None = None
    stopped_early: bool = False
    stop_step: int | None = None  # at which a callback asked for the end
    seconds: float = 0.0
    steps_per_second: float = 0.0
    train_return: float | None = None
    eval_return: float | None = None
    evaluation: str | None = None
    best_step: int | None = None  # of the evaluation whose policy is in best.safetensors
    exact: bool = True
    versions: dict[str, str] = {}
    sources: list[str] = []  # a hash of each version of the code that trained it
    source_hash: str | None = None
    env_sources: list[str] = []  # likewise, of a user's own environment
    env_hash: str | None = None
    inputs_hash: str | None = None  # of the policy that it began from, or follows
    # While a sweep's job is queued: the text of the files that queuing replaced.
    before_queue: dict[str, str] | None = None

    def update(self, facts: dict[str, Any]) -> None:
        for key, value in facts.items():
            setattr(self, key, value)


def read_summary(directory: Path) -> dict[str, Any]:
    """The file's own keys and values, once they are known to make a `Summary`."""
    path = directory / "summary.json"
    try:
        data = json.loads(path.read_text(encoding="utf-8-sig"))
        version, _ = data["format"], data["status"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedFile(f"{path} is missing or damaged: {error}") from None
    check_format(version, path)
    try:
        Summary.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Input ")
        raise BadInput(f"{path} has {first['loc'][0]}={first['input']}: {reason}.") from None
    return data


def write_summary(directory: Path, summary: Summary | dict[str, Any]) -> None:
    if isinstance(summary, Summary):
        summary = summary.model_dump(exclude=None if summary.before_queue else {"before_queue"})
    # JSON has no NaN or infinity, and other programs refuse a file that holds one.
    finite = json.loads(json.dumps({"format": FORMAT} | summary), parse_constant=lambda _: None)
    write_text(directory / "summary.json", json.dumps(finite, indent=2) + "\n")
