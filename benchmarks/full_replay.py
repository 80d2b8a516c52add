"""Memory, saving and loading with a full replay of Qbert, a game whose frames compress badly.

python benchmarks/full_replay.py [--capacity 1000000]

The replay is filled by random play and goes on to wrap. The periodic saves hold what ten minutes
add on a CPU. A second process then loads the checkpoint.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import build, hardware

from dqn.runs.checkpoints import Checkpoints, newest_checkpoint

TEN_MINUTES = 120_000  # steps, at 200 a second

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--capacity", type=int, default=1_000_000)
parser.add_argument("--load", type=Path, help=argparse.SUPPRESS)
args = parser.parse_args()
overrides = ["env=Qbert", "device=cpu", f"agent.replay.capacity={args.capacity}"]
overrides.append("agent.learning_starts=1e12")


def memory():
    return psutil.Process().memory_info().rss


def peak():
    """Linux's own figure: `getrusage` would give the second process the first one's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def load(agent):
    start = time.perf_counter()
    saved = newest_checkpoint(args.load)
    Checkpoints(args.load, agent.replay).restore(saved)
    state = saved.state
    loaded = time.perf_counter()
    assert agent.begin(state)
    longest = max(map(len, state["envs"]["histories"]))
    print(f"Loading: {loaded - start:.1f} s, peak memory {peak() / 1e9:.2f} GB")
    print(f"Replaying the emulators: {time.perf_counter() - loaded:.1f} s for {longest:,} actions")


def fill(agent, directory):
    checkpoints, steps = Checkpoints(directory, agent.replay), iter(agent)
    while agent.steps < 10_000:
        next(steps)
    first, before = agent.steps, memory()
    print("| Steps | Memory, GB | Growth per transition, bytes | Save, s | Longest history |")
    while agent.steps < args.capacity + 2 * TEN_MINUTES:
        until = agent.steps + TEN_MINUTES
        while agent.steps < until:
            next(steps)
        start, now = time.perf_counter(), memory()
        checkpoints.save(agent.steps, state := agent.state_dict())
        pause, longest = time.perf_counter() - start, max(map(len, state["envs"]["histories"]))
        each = (now - before) / (min(agent.steps, args.capacity) - first)
        print(f"| {agent.steps:,} | {now / 1e9:.3f} | {each:,.0f} | {pause:.2f} | {longest:,} |")
    disk = sum(path.stat().st_size for path in directory.iterdir())
    print(f"Peak memory {peak() / 1e9:.2f} GB, disk {disk / 1e9:.2f} GB", flush=True)


if args.load:
    with build(*overrides) as agent:
        load(agent)
else:
    print(hardware())
    with tempfile.TemporaryDirectory() as directory:
        with build(*overrides) as agent:
            fill(agent, Path(directory))
        subprocess.run([sys.executable, *sys.argv, "--load", directory], check=True)
