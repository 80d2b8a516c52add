"""End a run at random moments, resume it each time, and compare it with one left alone.

python benchmarks/kills.py [dqn rainbow drq pqn …] [--ways sigkill terminal pipe] [--times N]

sigkill:  half come a random time after a new checkpoint, and half while one is being written.
terminal: the run's terminal, a real pseudo-terminal, is closed.
pipe:     the reader of its output leaves, and Ctrl-C follows, as with `2>&1 | tee log`.

In the last two the run must also have saved the very step at which it stopped. Unix only.
"""

import argparse
import fcntl
import os
import pty
import random
import signal
import subprocess
import tempfile
import termios
import threading
import time
from contextlib import suppress
from pathlib import Path

from harness import DQN, Run, train

STATES = "checkpoint/state-*.safetensors"
# The replay is compressed, as a large one is. It wraps several times, and games end within the run.
ATARI = (
    "env=Breakout num_envs=2 steps=2400 agent.learning_starts=200 agent.replay.capacity=500 "
    "agent.batch_size=8 agent.train_every=8 agent.target_sync=200 agent.epsilon.steps=2000 "
    "agent.replay.store=lz4 checkpoint.every=50 eval.episodes=0"
)
CASES = {
    "dqn": f"agent=dqn {ATARI}",
    "rainbow": f"agent=rainbow {ATARI}",
    "drq": f"agent=drq {ATARI}",
    # Most of its saves fall in the middle of a rollout.
    "pqn": "agent=pqn env=Breakout num_envs=2 steps=4000 agent.rollout_steps=32 agent.epochs=1 "
    "agent.epsilon.steps=2000 checkpoint.every=50 eval.episodes=0",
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


def sigkill(command, directory, rng, turn):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        wait_for(process, directory, STATES if turn else "config.yaml")
        time.sleep(rng.uniform(0, 0.1))
        if turn % 2:
            wait_for(process, directory, "checkpoint/*.partial")
        process.kill()


def terminal(command, directory, rng, turn):
    window, device = pty.openpty()
    with subprocess.Popen(
        command,
        stdin=device,
        stdout=device,
        stderr=device,
        start_new_session=True,
        preexec_fn=take_the_terminal,
    ) as process:
        os.close(device)
        closed = threading.Event()
        reader = threading.Thread(target=read_until, args=(window, closed))
        reader.start()
        try:
            wait_for(process, directory, STATES)
            time.sleep(rng.uniform(0, 0.1))
        finally:
            closed.set()
            reader.join()
            os.close(window)
    check_saved(process, directory, signal.SIGHUP)


def take_the_terminal():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # this script may be running under nohup
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def read_until(window, closed):
    os.set_blocking(window, False)
    while not closed.wait(0.002):
        with suppress(OSError):
            os.read(window, 2**16)


def pipe(command, directory, rng, turn):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        wait_for(process, directory, STATES)
        process.stdout.close()
        time.sleep(rng.uniform(0, 0.1))
        process.send_signal(signal.SIGINT)
    check_saved(process, directory, signal.SIGINT)


def check_saved(process, directory, number):
    summary = Run(directory).recorded()
    assert (process.returncode, summary["status"]) == (128 + number, "interrupted"), summary
    assert summary["checkpoint_steps"] == summary["steps"], summary


def end_and_resume(way, times, overrides, directory, rng):
    command, in_a_save = ["train", *overrides, f"run_dir={directory}"], 0
    for turn in range(times):
        way([*DQN, *command], directory, rng, turn)
        in_a_save += any(directory.glob("checkpoint/*.partial"))
        command = ["resume", directory]
    subprocess.run([*DQN, *command], check=True, capture_output=True)
    return in_a_save


WAYS = {"sigkill": (sigkill, 20), "terminal": (terminal, 5), "pipe": (pipe, 5)}

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("cases", nargs="*", default=list(CASES))
parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
parser.add_argument("--times", type=int, help="default: 20 for sigkill, and 5 for the others")
args = parser.parse_args()

for name in args.cases:
    overrides = CASES[name].split()
    with train(*overrides) as whole:
        expected = result(whole.run.directory)
    for label in args.ways:
        way, times = WAYS[label][0], args.times or WAYS[label][1]
        with tempfile.TemporaryDirectory() as directory:
            in_a_save = end_and_resume(way, times, overrides, Path(directory), random.Random(name))
            assert result(Path(directory)) == expected, f"{name} differs after {label}"
        print(
            f"{name}, {label}: ended {times} times, {in_a_save} of them with a half-written file; "
            f"the weights and all {len(expected[1]) - 1:,} rows of episodes.csv are equal",
            flush=True,
        )
