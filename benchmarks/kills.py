"""SIGKILL a run at 20 random moments, resume it each time, and compare it with one left alone.

python benchmarks/kills.py [dqn rainbow cartpole tabular]

Half of the kills come a random time after a new checkpoint, and half while one is being written.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import DQN, train

KILLS = 20
# The replay wraps several times, and games end within the run.
ATARI = (
    "env=Breakout num_envs=2 steps=2400 agent.learning_starts=200 agent.replay.capacity=500 "
    "agent.batch_size=8 agent.train_every=8 agent.target_sync=200 agent.epsilon.steps=2000 "
    "checkpoint.every=50 eval.episodes=0"
)
CASES = {
    "dqn": f"agent=dqn {ATARI}",
    "rainbow": f"agent=rainbow {ATARI}",
    "cartpole": "env=CartPole-v1 steps=30000 checkpoint.every=500 agent.replay.capacity=5000",
    "tabular": "agent=q_learning env=Taxi-v4 steps=2e7 checkpoint.every=200000",
}


def result(directory):
    rows = (directory / "episodes.csv").read_text().splitlines()
    return (directory / "policy.safetensors").read_bytes(), [row.split(",")[:2] for row in rows]


def wait_for(process, directory, pattern):
    known = set(directory.glob(pattern))
    while set(directory.glob(pattern)) <= known:
        assert process.poll() is None, "the run ended before its kill"
        time.sleep(0.0002)


def kill_and_resume(overrides, directory, rng):
    command, in_a_save = ["train", *overrides, f"run_dir={directory}"], 0
    for kill in range(KILLS):
        with subprocess.Popen([*DQN, *command], stderr=subprocess.DEVNULL) as process:
            wait_for(
                process, directory, "checkpoint/state-*.safetensors" if kill else "config.yaml"
            )
            time.sleep(rng.uniform(0, 0.1))
            if kill % 2:
                wait_for(process, directory, "checkpoint/*.partial")
            process.kill()
        in_a_save += any(directory.glob("checkpoint/*.partial"))
        command = ["resume", directory]
    subprocess.run([*DQN, *command], check=True, capture_output=True)
    return in_a_save


for name in sys.argv[1:] or CASES:
    overrides = CASES[name].split()
    with train(*overrides) as whole, tempfile.TemporaryDirectory() as directory:
        in_a_save = kill_and_resume(overrides, Path(directory), random.Random(name))
        expected = result(whole.run.directory)
        assert result(Path(directory)) == expected, f"{name} differs"
        print(
            f"{name}: {KILLS} kills, {in_a_save} of them left a half-written file; the weights "
            f"and all {len(expected[1]) - 1:,} rows of episodes.csv are equal",
            flush=True,
        )
