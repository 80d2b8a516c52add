"""`study.json`: what a search is about, and each trial that it has chosen."""

from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from dqn.errors import BadInput
from dqn.files import FORMAT, check_format, write_text
from dqn.runs import catalog
from dqn.runs.run import Run
from dqn.sweeps.plan import IMPLIED
from dqn.tuning.request import Request
from dqn.tuning.space import Params, as_data

STUDY_FILE, BEST_FILE, RESULT_FILE = "study.json", "best.yaml", "result.json"
TRIALS, CHECK = "trials", "check"  # folders of runs


class Trial(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    number: int
    params: Params
    state: Literal["unfinished", "complete", "pruned", "failed"] = "unfinished"
    score: float | None = None  # of its last evaluation
    curve: dict[int, float] = {}  # the score of each evaluation, by its step

    @property
    def is_finished(self) -> bool:
        return self.state in ("complete", "pruned") and self.score is not None

    def directory(self, root: Path) -> Path:
        return root / TRIALS / f"{self.number:03}"


class Study(BaseModel):
    format: int = FORMAT
    settings: catalog.Settings  # only compared with the command's, and never obeyed
    space: dict[str, Any]
    trials: list[Trial] = []

    @property
    def winner(self) -> Trial | None:
        """Of equal scores, as on a task that many trials solve, the one that learnt soonest."""
        complete = [t for t in self.trials if t.is_finished and t.state == "complete"]
        return max(complete, key=lambda t: (t.score, fmean(t.curve.values() or [0])), default=None)

    def save(self, root: Path) -> None:
        write_text(root / STUDY_FILE, self.model_dump_json(indent=2) + "\n")


def open_study(root: Path, request: Request) -> Study:
    """The one in `root` if it is the same search, or a new one. Nothing is written."""
    settings = catalog.settings_of(asdict(request.config))
    settings = {key: value for key, value in settings.items() if not catalog.is_incidental(key)}
    new, path = Study(settings=settings, space=as_data(request.space)), root / STUDY_FILE
    if not path.exists():
        for name in ("config.yaml", BEST_FILE, RESULT_FILE, TRIALS, CHECK):
            if (root / name).exists():
                raise BadInput(f"{root} holds {name} and no {STUDY_FILE}. Choose another name.")
        return new
    study = _read(path)
    if change := _difference(study, new):
        if any(t.is_finished or Run(t.directory(root)).has_work() for t in study.trials):
            raise BadInput(
                f"{root} holds another search: {change}. Repeat its command to continue it, or "
                "choose another name."
            )
        return new  # after a false start, the corrected command may have the same name
    for number, trial in enumerate(study.trials):
        params = trial.params
        inside = all(value in request.space.get(key, ()) for key, value in params.items())
        if trial.number != number or params.keys() != request.space.keys() or not inside:
            raise BadInput(f"{path} has been edited: trial {number} is not one of this space's.")
    return study


def _read(path: Path) -> Study:
    try:
        study = Study.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise BadInput(
            f"{path} is damaged ({where or 'text'}: {first['msg']}). Put it back, or choose "
            "another name."
        ) from None
    check_format(study.format, path)
    return study


def _difference(old: Study, new: Study) -> str | None:
    # A key that a later release has added had its implied value.
    settings = {key: IMPLIED[key] for key in IMPLIED.keys() & new.settings.keys()} | old.settings
    for key in catalog.differing([settings, new.settings]):
        return f"it has {key}={settings.get(key)}, and this one has {new.settings.get(key)}"
    for key in old.space | new.space:
        before, now = (study.space.get(key, "nothing") for study in (old, new))
        if before != now:
            return f"for {key} it searches {before}, and this one searches {now}"
    return None
