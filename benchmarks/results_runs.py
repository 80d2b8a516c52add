"""One learning run on one thread, written to a small CSV as it goes.

Its clock is the process's processor time, from its start and over all its threads, emulator
included. So it is the time that the run takes on one core, whatever else the machine does.
"""

import csv
import math
import time
from statistics import fmean
from typing import NamedTuple

from harness import ROOT, build

from dqn.config.user_code import UserCode

DATA = ROOT / "benchmarks/data/results"
EVALUATION = ("eval.episodes=20", "eval.epsilon=0.01", "eval.max_steps=4500")
GAMES_IN_MEAN = 20


class Plan(NamedTuple):
    """The run ends when it has its evaluations and its `steps`, or reaches `goal`."""

    agent: str
    game: str
    seed: int
    protocol: str = "sticky"
    steps: int = 0
    goal: float = math.inf  # for the mean of the last training games
    evaluate_at_seconds: float | None = None
    evaluate_at_step: int | None = None
    precision: str = "float32"

    @property
    def path(self):
        parts = (self.agent, self.game, self.protocol, self.precision, f"seed{self.seed}")
        return DATA / f"{'_'.join(parts).lower()}.csv"

    @property
    def overrides(self):
        task = f"agent={self.agent} env={self.game} atari.protocol={self.protocol}"
        return f"{task} seed={self.seed} precision={self.precision} device=cpu".split()


def run(plan):
    overrides = (*plan.overrides, "threads=1", *EVALUATION)
    marks = {"timed": plan.evaluate_at_seconds, "stepped": plan.evaluate_at_step}
    marks = {kind: mark for kind, mark in marks.items() if mark}
    scores, evaluating = [], 0.0
    with build(*overrides) as agent, plan.path.open("w", 1, newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["kind", "step", "seconds", "score"])
        for event in agent:
            seconds = time.process_time() - evaluating
            for episode in event.episodes:
                table.writerow(["training", agent.steps, f"{seconds:.0f}", f"{episode.score:g}"])
                scores.append(episode.score)
                if len(scores) >= GAMES_IN_MEAN and fmean(scores[-GAMES_IN_MEAN:]) >= plan.goal:
                    return
            for kind, now in {"timed": seconds, "stepped": agent.steps}.items():
                if now >= marks.get(kind, math.inf):
                    del marks[kind]
                    for outcome in agent.policy.evaluate(UserCode(), 1):
                        table.writerow([kind, agent.steps, f"{seconds:.0f}", f"{outcome.score:g}"])
                    evaluating = time.process_time() - seconds
            if not marks and agent.steps >= plan.steps:
                return
