"""The wall time that the README's Pong command takes to reach a 20-game mean of 18, on all cores.

python benchmarks/pong_wall_clock.py [--seeds 60 61 62 63 64] [--limit 360]

Stable-Baselines3's DQN is timed before each run, so that the machine's drift meets both alike.
"""

import argparse
import math
import multiprocessing
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

from harness import DQN, hardware
from installs import require
from peer_systems import Work, steps_per_second

GOAL, GAMES, PEER_STEPS = 18, 20, 30_000


def time_to_goal(seed, limit):
    """Seconds from the start of the process, and steps. Both are infinite past the limit."""
    with tempfile.TemporaryDirectory() as directory:
        keys = ["agent=fast", "env=Pong", "atari.protocol=classic", f"seed={seed}"]
        start, log = time.monotonic(), Path(directory, "episodes.csv")
        command = [*DQN, "train", *keys, f"run_dir='{directory}'"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                while process.poll() is None and time.monotonic() - start < limit:
                    time.sleep(0.5)
                    lines = log.read_text().split("\n")[1:-1] if log.exists() else []
                    rows = [[float(cell) for cell in line.split(",")[:2]] for line in lines]
                    for end in range(GAMES, len(rows) + 1):
                        if fmean(score for _, score in rows[end - GAMES : end]) >= GOAL:
                            return time.monotonic() - start, rows[end - 1][0]
            finally:
                process.kill()
    return math.inf, math.inf


def peer_seconds():
    del os.environ["GOMP_SPINCOUNT"]  # it keeps its default
    return [PEER_STEPS / steps_per_second(Work("Pong"), envs, seconds=3) for envs in (1, 16)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(60, 65))
    parser.add_argument("--limit", type=float, default=360, help="seconds for each run")
    args = parser.parse_args()
    require("stable-baselines3 opencv-python-headless", "stable_baselines3", "cv2")
    print(f"{hardware()}\n\n| Seed | Seconds | Steps | Peer, 1 environment | Peer, 16 |")
    print("|---" * 5 + "|")
    table = []
    for seed in args.seeds:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peer = pool.apply(peer_seconds)
        table.append([*time_to_goal(seed, args.limit), *peer])
        print(f"| {seed} | {' | '.join(f'{cell:,.0f}' for cell in table[-1])} |", flush=True)
    print(f"| Median | {' | '.join(f'{median(c):,.0f}' for c in zip(*table, strict=True))} |")
