"""What a full replay, logging and augmented images take from the speed of learning.

python benchmarks/overheads.py [replay] [logging] [augment]
"""

import itertools
import statistics
import sys
import tempfile
import time

import numpy as np
from harness import LEARNING, build, hardware, settle, speed

import dqn

SMALL, FULL = 10_000, 1_000_000


def full_replay():
    """Both replays hold the same frames of Qbert; the full one has a hundred copies of each."""
    qbert = ("env=Qbert", "agent.replay.store=lz4", *LEARNING[1:])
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


def logging_shares():
    logging_share("Pong", 8_000)
    logging_share("CartPole-v1", 40_000)


def augment():
    """Updates alone, with their sampling, and without acting or emulation."""

    def seconds(training):
        start = time.perf_counter()
        training.agent.try_update()
        training.agent.check_finite()  # waits for a GPU
        return time.perf_counter() - start

    for precision in ("auto", "float32"):
        drq = ("agent=drq", "env=Assault", f"precision={precision}", *LEARNING)
        with build(*drq) as shifted, build(*drq, "agent.augment=false") as plain:
            settle(shifted, 16)
            settle(plain, 16)
            ratio = statistics.median(seconds(shifted) / seconds(plain) for _ in range(100))
            print(f"Augmenting adds {ratio - 1:.1%} to an update in {plain.machine['precision']}.")


PARTS = {"replay": full_replay, "logging": logging_shares, "augment": augment}

print(hardware())
for part in sys.argv[1:] or PARTS:
    PARTS[part]()
