"""What a full replay, and logging with its diagnostics, take from the speed of learning."""

import itertools
import statistics
import tempfile
import time

from harness import LEARNING, hardware, job, machine, settle, speed

machine.tune_runtime()

import dqn  # noqa: E402
from dqn.agent import learner  # noqa: E402
from dqn.loops.replay import Trainer  # noqa: E402

SMALL, FULL = 10_000, 1_000_000


def full_replay():
    """Both replays hold the same frames of Qbert; the full one has a hundred copies of each."""
    qbert = ("env=Qbert", *LEARNING[1:], "agent.learning_starts=1e12")
    with job(*qbert, f"agent.replay.capacity={SMALL}") as small, job(*qbert) as full:
        rows, add = [], small.replay.add
        small.replay.add = lambda *row: (rows.append(row), add(*row))
        while small.steps < SMALL:
            small.trainer.step()
        small.replay.add = add
        for row in itertools.islice(itertools.cycle(rows), FULL // len(rows[0][0])):
            full.replay.add(*row)
        for agent in (small, full):
            agent.trainer.learning_starts = agent.steps
            settle(agent)
        ratio = statistics.median(speed(full, 0.3) / speed(small, 0.3) for _ in range(25))
        print(f"With {len(full.replay):,} transitions: {ratio:.1%} of the speed with {SMALL:,}.")


def logging_share(env, steps):
    """All the time outside the trainer's step, and its sums and gradient norm inside."""
    spent, stamps = {"step": 0.0, "inside": 0.0}, []

    def timed(function, part):
        def call(*arguments):
            start = time.perf_counter()
            result = function(*arguments)
            spent[part] += time.perf_counter() - start
            if part == "step" and arguments[0].updates > 50:
                stamps.append((time.perf_counter(), *spent.values()))
            return result

        return call

    plain = Trainer.step, learner.Learner._tally, learner.norm
    Trainer.step, learner.Learner._tally = timed(plain[0], "step"), timed(plain[1], "inside")
    if env == "Pong":  # elsewhere, clipping needs the norm anyway
        learner.norm = timed(plain[2], "inside")
    # Without a recording, so that the sums can be timed.
    overrides = [*LEARNING, "eval.episodes=0", "capture=false"]
    with tempfile.TemporaryDirectory() as run:
        dqn.train(env=env, steps=steps, overrides=overrides, run_dir=run, quiet=True)
    Trainer.step, learner.Learner._tally, learner.norm = plain
    whole, stepping, inside = (b - a for a, b in zip(stamps[0], stamps[-1], strict=True))
    print(f"{env}: {1 - stepping / whole:.2%} outside the step, {inside / whole:.2%} inside.")


print(hardware())
full_replay()
logging_share("Pong", 4_100)  # one period of the log
logging_share("CartPole-v1", 20_000)
