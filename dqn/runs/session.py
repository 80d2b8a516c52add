"""One process's part of a run: train, and log, evaluate and save when each is due."""

import math
import time
from collections import deque
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, field
from operator import mul
from statistics import fmean
from typing import NamedTuple

from dqn import machine
from dqn.config.user_code import UserCode
from dqn.config.validation import flatten, to_yaml
from dqn.loops.evaluation import Outcome
from dqn.randomness import global_state
from dqn.runs.board import Board
from dqn.runs.callbacks import Callbacks, Event
from dqn.runs.checkpoints import Checkpoints
from dqn.runs.csv_logs import CsvLog
from dqn.runs.progress import Display
from dqn.runs.run import Run
from dqn.runs.signals import StopRequest
from dqn.runs.summary import Summary
from dqn.settings import Config
from dqn.training.base import Episode, Training
from dqn.training.best import BestPolicy
from dqn.training.policy import POLICY_FILE, describe_outcomes, write_weights

DISPLAY_SECONDS, SUMMARY_SECONDS = 0.5, 10
IDENTITY = {"versions", "sources", "env_sources", "inputs_hash"}  # of the summary's keys
RECENT_EPISODES = 20  # in the score that is shown while training


class Stopped(Exception):
    """A signal came. Once this leaves `Session.train`, the run has been saved."""


@dataclass
class SessionState:
    """What a checkpoint holds beside the training's state. The names are part of format 1."""

    seconds: float = 0.0
    logged: int = 0  # the last step at which each was done
    evaluated: int = 0
    eval_return: float | None = None
    eval_text: str | None = None
    recent: list[float] = field(default_factory=list)
    unlogged: list[float] = field(default_factory=lambda: [0, 0, 0])  # episodes, returns, lengths
    events: dict[str, int] = field(default_factory=dict)


class Parts(NamedTuple):
    """A run that is ready to train, from step 0 or from a checkpoint."""

    run: Run
    code: UserCode
    training: Training
    checkpoints: Checkpoints
    callbacks: Callbacks
    state: SessionState
    summary: Summary
    best: BestPolicy


def is_solved(score: float | None, config: Config) -> bool:
    goal = config.eval.stop_at
    return score is not None and goal is not None and score >= goal


def require_finite_scores(outcomes: list[Outcome]) -> None:
    if not math.isfinite(total := sum(outcome.score for outcome in outcomes)):
        raise FloatingPointError(
            f"The environment's reward was not finite in an evaluation: the score is {total}."
        )


class Session:
    def __init__(self, parts: Parts, stop: StopRequest, display: Display, logs: ExitStack) -> None:
        self._run, self._code, self._training = parts.run, parts.code, parts.training
        self._checkpoints, self._callbacks = parts.checkpoints, parts.callbacks
        self._state, self._summary, self._best = parts.state, parts.summary, parts.best
        self._stop, self._display = stop, display
        self._config = config = parts.training.config
        # `eval.stop_at` needs evaluations, and a tabular run has none before its end by default.
        has_goal = config.eval.stop_at is not None
        self._eval_every = config.eval.every or (config.log.every if has_goal else 0)

        where, steps, state = parts.run.directory, parts.training.steps, parts.state
        self._episodes = logs.enter_context(closing(CsvLog(where / "episodes.csv", steps)))
        self._evaluations = logs.enter_context(
            closing(CsvLog(where / "evaluations.csv", state.evaluated))
        )
        self._board = logs.enter_context(closing(Board(where, state.events)))
        if not state.events:
            self._board.settings(to_yaml(config), flatten(asdict(config)))
        self._publish_best()

        now = time.monotonic()
        self._began = now - state.seconds
        self._saved_step, self._saved_time = steps, now
        self._policy_is_saved = False
        self._shown = self._summarised = now
        self._busy = 0.0  # seconds that this process has trained, without evaluating or saving
        self._logged_at = (steps, self._busy)
        self._pace = deque([self._logged_at], maxlen=40)

    def train(self) -> None:
        config, training, state = self._config, self._training, self._state
        try:
            while training.steps < config.steps:
                self._tick()
                self._log_and_evaluate_if_due()
                if training.steps >= self._last_step:
                    break
                self._save_if_due()
                self._advance()
            if state.logged < training.steps:
                self._log()
            self._save()  # first, so that a fault in the evaluation cannot cost the training
            if config.eval.episodes and state.evaluated < training.steps:
                self._evaluate()
                self._save()
        except Stopped:
            self._display.say("Saving. Press Ctrl-C again to leave at once.")
            self._save()
            raise
        self._save_policy()
        self._summary.stopped_early = training.steps < config.steps
        if state.evaluated < training.steps:  # an earlier evaluation is not the score
            self._summary.eval_return = self._summary.evaluation = None

    @property
    def _last_step(self) -> int:
        config, state = self._config, self._state
        if state.evaluated == self._training.steps and is_solved(state.eval_return, config):
            return state.evaluated
        return min(self._summary.stop_step or config.steps, config.steps)

    def _stop_here(self) -> None:
        """Recorded at once, so that the run ends here even if it is killed before it has saved."""
        if self._training.steps < self._last_step:
            self._summary.stop_step = self._training.steps
            self._publish_summary()

    def _log_and_evaluate_if_due(self) -> None:
        config, state = self._config, self._state
        if self._due(state.logged, config.log.every):
            self._log()
        if config.eval.episodes and self._due(state.evaluated, self._eval_every):
            self._evaluate()

    def _save_if_due(self) -> None:
        settings = self._config.checkpoint
        overdue = time.monotonic() - self._saved_time >= 60 * settings.minutes
        if self._due(self._saved_step, 1 if overdue else settings.every):
            self._save()

    def _due(self, last: int, period: int) -> bool:
        return period > 0 and self._training.steps // period > last // period

    def _advance(self) -> None:
        config, training = self._config, self._training
        periods = (config.log.every, self._eval_every, config.checkpoint.every)
        until = min([self._last_step, *((training.steps // p + 1) * p for p in periods if p)])
        start, warming_up = time.monotonic(), not training.updates
        rows = training.advance(until)
        self._busy += time.monotonic() - start
        if rows:
            self._record(rows)
        if warming_up and training.updates:  # the warm-up's speed says nothing of the time left
            self._pace.clear()
            self._pace.append((training.steps, self._busy))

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
        self._update_summary()
        doing = doing or ("" if training.updates else "warming up")
        self._display.update(training.steps, summary.steps_per_second, summary.train_return, doing)
        if now - self._summarised >= SUMMARY_SECONDS:
            self._summarised = now
            self._publish_summary()

    def _speed(self, since: tuple[int, float]) -> float:
        return (self._training.steps - since[0]) / max(self._busy - since[1], 1e-9)

    def _update_summary(self) -> None:
        training, state, summary = self._training, self._state, self._summary
        state.seconds = time.monotonic() - self._began
        summary.steps, summary.updates = training.steps, training.updates
        summary.seconds = round(state.seconds, 3)
        summary.steps_per_second = round(self._speed(self._pace[0]), 1)
        summary.train_return = fmean(state.recent) if state.recent else None
        summary.eval_return, summary.evaluation = state.eval_return, state.eval_text
        summary.exact &= not training.unrepeatable  # it may be found out only in an update
        summary.update(training.machine)

    def _publish_summary(self) -> None:
        with suppress(PermissionError):  # a program on Windows may hold it; it is written again
            self._run.write_summary(self._summary)

    def _publish_best(self) -> None:
        """At once and not at the next save, so that it outlasts a run that diverges before then."""
        with suppress(PermissionError):
            self._best.write()
        if self._summary.best_step != self._best.step:
            self._summary.best_step = self._best.step
            self._publish_summary()

    def _record(self, rows: list[Episode]) -> None:
        state, (_, returns, lengths) = self._state, zip(*rows, strict=True)
        if not math.isfinite(sum(returns)):
            step = next((row.step for row in rows if not math.isfinite(row.score)), rows[-1].step)
            raise FloatingPointError(
                f"The environment's reward was not finite in the episode ending at step {step:,}."
            )
        seconds = round(time.monotonic() - self._began, 3)
        self._episodes.append((*row, seconds) for row in rows)
        state.recent = [*state.recent, *returns][-RECENT_EPISODES:]
        counts = [row.count_of_episodes for row in rows]
        added = (sum(counts), sum(map(mul, counts, returns)), sum(map(mul, counts, lengths)))
        state.unlogged = [old + new for old, new in zip(state.unlogged, added, strict=True)]

    def _log(self) -> None:
        training, state = self._training, self._state
        values = training.metrics()
        if training.steps > self._logged_at[0]:
            values["perf/steps_per_second"] = self._speed(self._logged_at)
        episodes, returns, lengths = state.unlogged
        if episodes:
            values["train/episode_return"] = returns / episodes
            values["train/episode_length"] = lengths / episodes
        state.logged, state.unlogged = training.steps, [0, 0, 0]
        self._logged_at = (training.steps, self._busy)
        self._announce(values)

    def _evaluate(self) -> None:
        with self._training.making_room():
            self._score_and_announce()

    def _score_and_announce(self) -> None:
        training, state = self._training, self._state
        outcomes = training.policy.evaluate(
            self._code, machine.cores_for(self._config.threads), lambda: self._tick("evaluating")
        )
        require_finite_scores(outcomes)
        self._evaluations.append(
            (training.steps, o.score, o.length, int(o.capped), o.predicted, o.obtained)
            for o in outcomes
        )
        self._evaluations.flush()
        *columns, successes = zip(*outcomes, strict=True)
        score, length, _, predicted, obtained = map(fmean, columns)
        state.evaluated, state.eval_return = training.steps, score
        state.eval_text = describe_outcomes(outcomes, self._config)
        self._best.consider(score)
        self._publish_best()
        if training.steps < self._last_step:
            self._display.say(f"Evaluation at step {training.steps:,}: {state.eval_text}.")
        values = {
            "eval/return": score,
            "eval/length": length,
            "eval/predicted_q": predicted,
            "eval/discounted_return": obtained,
            "diagnostics/overestimation": predicted - obtained,
        }
        if any(success is not None for success in successes):
            values["eval/success_rate"] = fmean(map(bool, successes))
        self._announce(values, outcomes)

    def _announce(self, values: dict[str, float], outcomes: list[Outcome] | None = None) -> None:
        """To TensorBoard, and then to the callbacks."""
        training, board = self._training, self._board
        values = {tag: float(value) for tag, value in values.items()}
        board.scalars(training.steps, values)
        self._callbacks.call(
            Event(training.steps, values, outcomes, training, board, self._stop_here)
        )

    def _save(self) -> None:
        training, summary = self._training, self._summary
        trained = training.state_dict()
        self._episodes.flush(to_disk=True)
        self._evaluations.flush(to_disk=True)
        self._state.events = self._board.sizes()
        self._update_summary()
        made_with = summary.model_dump(include=IDENTITY) | training.machine
        self._checkpoints.save(
            training.steps,
            {
                "job": trained,
                "globals": global_state(),
                "books": asdict(self._state),
                "best": self._best.state_dict(),
                "callbacks": self._callbacks.state_dict(),
                "stop_step": summary.stop_step,
                "config": flatten(asdict(self._config)),
                "made_with": made_with,
                "exact": summary.exact,
            },
        )
        summary.checkpoint_steps = self._saved_step = training.steps
        self._policy_is_saved = False
        with suppress(PermissionError):  # as with the summary; only the last write must succeed
            self._save_policy()
        self._publish_summary()
        self._saved_time = time.monotonic()

    def _save_policy(self) -> None:
        if not self._policy_is_saved:
            path, training = self._run.directory / POLICY_FILE, self._training
            write_weights(path, training.weights(), training.policy.interface)
            self._policy_is_saved = True
        self._best.write()
