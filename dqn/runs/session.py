"""One process's part of a run: train, and log, evaluate and save when each is due."""

import time
from collections import deque
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

from dqn import machine
from dqn.config.user_code import UserCode
from dqn.config.validation import flatten, to_yaml
from dqn.files import write_tree
from dqn.randomness import global_state
from dqn.runs import csv_logs
from dqn.runs.board import Board
from dqn.runs.checkpoints import Checkpoints
from dqn.runs.progress import Display
from dqn.runs.run import Run
from dqn.runs.signals import StopRequest
from dqn.settings import Config
from dqn.training.base import Episode, Training
from dqn.training.policy import POLICY_FILE, describe_outcomes
from dqn.video.clip import write_clip

DISPLAY_SECONDS, SUMMARY_SECONDS = 0.5, 10
RECENT_EPISODES = 20  # in the score that is shown while training


class Stopped(Exception):
    """A signal came. Once this leaves `Session.train`, the run has been saved."""


@dataclass
class Books:
    """The session's own state, which a checkpoint holds beside the training's."""

    seconds: float = 0.0
    logged: int = 0  # the last step at which each was done
    evaluated: int = 0
    eval_return: float | None = None
    eval_text: str | None = None
    recent: list[float] = field(default_factory=list)
    unlogged: list[float] = field(default_factory=lambda: [0, 0, 0])  # episodes, returns, lengths
    events: dict[str, int] = field(default_factory=dict)


class Session:
    def __init__(
        self,
        run: Run,
        config: Config,
        code: UserCode,
        training: Training,
        checkpoints: Checkpoints,
        books: Books,
        summary: dict[str, Any],
        stop: StopRequest,
        display: Display,
        cleanup: ExitStack,
    ) -> None:
        self._run, self._config, self._code, self._training = run, config, code, training
        self._checkpoints, self._books, self._summary = checkpoints, books, summary
        self._stop, self._display = stop, display

        def opened(log: Any) -> Any:
            return cleanup.enter_context(closing(log))

        where = run.directory
        self._episodes = opened(
            csv_logs.Table(where / "episodes.csv", csv_logs.EPISODES, training.steps)
        )
        self._evaluations = opened(
            csv_logs.Table(where / "evaluations.csv", csv_logs.EVALUATIONS, books.evaluated)
        )
        self._board: Board = opened(Board(where, books.events))
        if not books.events:
            self._board.settings(to_yaml(config), flatten(asdict(config)))

        now = time.monotonic()
        self._began = now - books.seconds
        self._saved_step, self._saved_time = training.steps, now
        self._shown = self._summarised = now
        self._busy = 0.0  # seconds that this process has trained, without evaluating or saving
        self._logged_at = (training.steps, self._busy)
        self._pace = deque([self._logged_at], maxlen=40)

    def train(self) -> None:
        config, training, books = self._config, self._training, self._books
        try:
            while training.steps < config.steps:
                self._advance()
            if books.logged < training.steps:
                self._log()
            self._save()  # first, so that a fault in the evaluation cannot cost the training
            if config.eval.episodes and books.evaluated < training.steps:
                self._evaluate()
                self._save()
        except Stopped:
            self._display.say("Saving. Press Ctrl-C again to leave at once.")
            self._save()
            raise
        if books.evaluated < training.steps:  # an earlier evaluation is not the score
            self._summary |= {"eval_return": None, "evaluation": None}

    def _advance(self) -> None:
        """Do what is due at this step, then take the next."""
        config, training, books = self._config, self._training, self._books
        self._tick()
        if self._due(books.logged, config.log.every):
            self._log()
        if config.eval.episodes and self._due(books.evaluated, config.eval.every):
            self._evaluate()
        overdue = time.monotonic() - self._saved_time >= 60 * config.checkpoint.minutes
        if self._due(self._saved_step, 1 if overdue else config.checkpoint.every):
            self._save()
        periods = (config.log.every, config.eval.every, config.checkpoint.every)
        until = min(config.steps, *((training.steps // p + 1) * p for p in periods if p))
        start, warming_up = time.monotonic(), not training.updates
        rows = training.advance(until)
        self._busy += time.monotonic() - start
        if rows:
            self._record(rows)
        if warming_up and training.updates:  # the warm-up's speed says nothing of the time left
            self._pace.clear()
            self._pace.append((training.steps, self._busy))

    def _due(self, last: int, period: int) -> bool:
        return period > 0 and self._training.steps // period > last // period

    def _tick(self, doing: str = "") -> None:
        """Heed signals, and show progress."""
        if self._stop.received:
            raise Stopped
        now, training, summary = time.monotonic(), self._training, self._summary
        if now - self._shown < DISPLAY_SECONDS:
            return
        self._shown = now
        self._episodes.flush()
        if training.steps > self._pace[-1][0]:
            self._pace.append((training.steps, self._busy))
        self._note()
        doing = doing or ("" if training.updates else "warming up")
        self._display.update(
            training.steps, summary["steps_per_second"], summary["train_return"], doing
        )
        if now - self._summarised >= SUMMARY_SECONDS:
            self._summarised = now
            self._run.write_summary(summary)

    def _speed(self, since: tuple[int, float]) -> float:
        return (self._training.steps - since[0]) / max(self._busy - since[1], 1e-9)

    def _note(self) -> None:
        books = self._books
        books.seconds = time.monotonic() - self._began
        self._summary |= {
            "steps": self._training.steps,
            "updates": self._training.updates,
            "seconds": round(books.seconds, 3),
            "steps_per_second": round(self._speed(self._pace[0]), 1),
            "train_return": fmean(books.recent) if books.recent else None,
            "eval_return": books.eval_return,
            "evaluation": books.eval_text,
        }

    def _record(self, rows: list[Episode]) -> None:
        seconds = round(time.monotonic() - self._began, 3)
        self._episodes.append((*row, seconds) for row in rows)
        books, (_, returns, lengths) = self._books, zip(*rows, strict=True)
        books.recent = [*books.recent, *returns][-RECENT_EPISODES:]
        added = (len(rows), sum(returns), sum(lengths))
        books.unlogged = [old + new for old, new in zip(books.unlogged, added, strict=True)]

    def _log(self) -> None:
        training, books = self._training, self._books
        values = training.metrics()
        if training.steps > self._logged_at[0]:
            values["perf/steps_per_second"] = self._speed(self._logged_at)
        episodes, returns, lengths = books.unlogged
        if episodes:
            values["train/episode_return"] = returns / episodes
            values["train/episode_length"] = lengths / episodes
        self._board.scalars(training.steps, values)
        books.logged, books.unlogged = training.steps, [0, 0, 0]
        self._logged_at = (training.steps, self._busy)

    def _evaluate(self) -> None:
        training, books = self._training, self._books
        outcomes = training.policy.evaluate(
            self._code, machine.cores_for(self._config.threads), lambda: self._tick("evaluating")
        )
        self._evaluations.append(
            (training.steps, o.score, o.length, int(o.capped), o.predicted, o.obtained)
            for o in outcomes
        )
        self._evaluations.flush()
        score, length, _, predicted, obtained = map(fmean, zip(*outcomes, strict=True))
        values = {
            "eval/return": score,
            "eval/length": length,
            "eval/predicted_q": predicted,
            "eval/discounted_return": obtained,
            "diagnostics/overestimation": predicted - obtained,
        }
        self._board.scalars(training.steps, values)
        write_clip(
            self._board, training.steps, training.policy, self._code, self._config.log.clip_frames
        )
        books.evaluated, books.eval_return = training.steps, score
        books.eval_text = describe_outcomes(outcomes, self._config)
        if training.steps < self._config.steps:
            self._display.say(f"Evaluation at step {training.steps:,}: {books.eval_text}.")

    def _save(self) -> None:
        training, books = self._training, self._books
        state = training.state_dict()
        self._episodes.flush(to_disk=True)
        self._evaluations.flush(to_disk=True)
        books.events = self._board.sizes()
        self._note()
        made_with = {key: self._summary[key] for key in ("versions", "sources", *training.machine)}
        self._checkpoints.save(
            training.steps,
            {
                "job": state,
                "globals": global_state(),
                "books": asdict(books),
                "config": flatten(asdict(self._config)),
                "made_with": made_with,
                "exact": self._summary["exact"],
            },
        )
        spaces = {"spaces": training.policy.describe_spaces()}
        write_tree(self._run.directory / POLICY_FILE, training.weights() | spaces)
        self._summary["checkpoint_steps"] = self._saved_step = training.steps
        self._run.write_summary(self._summary)
        self._saved_time = time.monotonic()
