"""The policy whose evaluation was a run's best so far."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from dqn.training.base import Training
from dqn.training.policy import BEST_FILE, write_weights


class BestPolicy:
    """Checkpoints hold a copy, so that a resume can cut its file back, as it does the logs."""

    def __init__(self, training: Training, directory: Path, saved: dict[str, Any]) -> None:
        """`saved` is what `state_dict` gave. It is empty before the first evaluation."""
        self._training, self._path, self._best = training, directory / BEST_FILE, saved
        self._is_written = False

    @property
    def step(self) -> int | None:
        return self._best.get("step")

    def consider(self, score: float) -> None:
        """The current policy has this score. Of equal ones, the later has had more training."""
        if score >= self._best.get("score", score):
            weights = deepcopy(self._training.weights())  # they may be views of the live ones
            self._best = {"step": self._training.steps, "score": score, "weights": weights}
            self._is_written = False

    def write(self) -> None:
        if not self._best:
            self._path.unlink(missing_ok=True)
        elif not self._is_written:
            write_weights(self._path, self._best["weights"], self._training.policy.interface)
            self._is_written = True

    def state_dict(self) -> dict[str, Any]:
        return self._best
