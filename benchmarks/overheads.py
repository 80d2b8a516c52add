"""What a full replay, and logging with its diagnostics, take from the speed of learning."""

import itertools
import statistics
import tempfile
import time

import numpy as np
from harness import LEARNING, build, hardware, settle, speed

import dqn

SMALL, FULL = 10_000, 1_000_000


def full_replay():
    """Both replays hold the same frames of Qbert; the full one has a hundred copies of each."""
    qbert = ("env=Qbert", *LEARNING[1:])
    with (
        build(*qbert, f"agent.learning_starts={SMALL}", f"agent.replay.capacity={SMALL}") as small,
        build(*qbert, f"agent.learning_starts={FULL}") as full,
    ):
        envs, rng, rows = small.envs, np.random.default_rng(0), []
        while small.steps < SMALL:
            observation, actions = envs.observation, rng.integers(6, size=envs.count)
            envs.send(actions)
            rows.append((observation, actions, envs.recv()[0]))
            small.agent.observe(*rows[-1])
        for row in itertools.islice(itertools.cycle(rows), FULL // envs.count):
            full.agent.observe(*row)
        settle(small)
        settle(full)
        ratio = statistics.median(speed(full, 0.3) / speed(small, 0.3) for _ in range(25))
        print(f"With {len(full.replay):,} transitions: {ratio:.1%} of the speed with {SMALL:,}.")


def logging_share(env, steps):
    """`perf/steps_per_second` counts the time inside steps. The rest is logs and progress."""
    points = []

    def note(event):
        points.append((time.monotonic(), event.step, event.metrics["perf/steps_per_second"]))

    with tempfile.TemporaryDirectory() as run:
        keys = [*LEARNING, "eval.episodes=0"]
        dqn.train(env=env, steps=steps, overrides=keys, callbacks=[note], run_dir=run, quiet=True)
    stepping = sum((b[1] - a[1]) / b[2] for a, b in itertools.pairwise(points))
    print(
        f"{env}: {1 - stepping / (points[-1][0] - points[0][0]):.2%} of the time is outside steps."
    )


print(hardware())
full_replay()
logging_share("Pong", 8_000)
logging_share("CartPole-v1", 40_000)
