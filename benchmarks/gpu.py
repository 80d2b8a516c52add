"""Check and time the CUDA path in under 8 minutes, and print the table for docs/performance.md.

pip install -e ".[dev]" stable-baselines3 opencv-python-headless
python benchmarks/gpu.py

Without a GPU it runs on the CPU, scaled down. Those figures only show that the script works.
"""

import subprocess
import sys
import tempfile
import time
from statistics import fmean
from typing import NamedTuple

from harness import ROOT, build, hardware, learning, settle, speed
from installs import require
from peer_systems import Work, steps_per_second

import dqn

LIMIT = 7.5 * 60  # seconds; training gets what the rest leaves
GOAL, GAMES = 18, 20


class Scale(NamedTuple):
    device: str
    tests: str  # pytest's marker expression
    envs: dict[str, tuple[int, ...]]  # the preset's own number first
    seconds: float  # of each timing
    pong_steps: int


ENVS = {"dqn": (16, 64, 256), "rainbow": (16, 64), "btr": (64, 256), "drq": (4,), "pqn": (8, 128)}
GPU = Scale("cuda", "cuda", ENVS, 3, 600_000)
CPU = Scale("cpu", "not cuda", {preset: envs[:1] for preset, envs in ENVS.items()}, 2, 10_000)


def run_tests(scale):
    command = [sys.executable, "-m", "pytest", "-q", "-m", scale.tests, "tests/test_devices.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)
    return done.returncode == 0, (done.stdout.splitlines() or ["not run"])[-1]


def time_preset(scale, preset, envs):
    with build(*learning(preset), f"num_envs={envs}", f"device={scale.device}") as ours:
        settle(ours, updates=1 if scale is CPU else 40)
        graphs = "yes" if "graphs: yes" in ours.describe() else "no"
        facts = ours.machine
        return speed(ours, scale.seconds), facts["precision"], facts["replay_device"], graphs


def train_pong(scale, deadline):
    start, reached = time.monotonic(), []

    def watch(event):
        rows = (directory / "episodes.csv").read_text().splitlines()[1:][-GAMES:]
        if len(rows) == GAMES and fmean(float(row.split(",")[1]) for row in rows) >= GOAL:
            reached.append(f"{time.monotonic() - start:.0f} s, {event.step:,} steps")
        if reached or time.monotonic() > deadline:
            event.stop()

    with tempfile.TemporaryDirectory() as name:
        directory = ROOT / name
        keys = ["atari.protocol=classic", "eval.every=0", "eval.episodes=2", "log.clip_frames=0"]
        keys += [f"steps={scale.pong_steps}", f"device={scale.device}", "eval.max_steps=4000"]
        run = dqn.train("fast", "Pong", overrides=keys, callbacks=[watch], run_dir=name, quiet=True)
        summary = run.summary
    return (
        f"`fast` on Pong, to a {GAMES}-game mean of {GOAL}: {(reached or ['not reached'])[0]}. "
        f"Its evaluation after {summary['steps']:,} steps and {summary['seconds']:.0f} s: "
        f"{summary['eval_return']:.1f}."
    )


def main():
    start = time.monotonic()
    require(
        '-e ".[dev]" stable-baselines3 opencv-python-headless', "pytest", "stable_baselines3", "cv2"
    )
    import torch

    scale = GPU if torch.cuda.is_available() else CPU
    print(f"{hardware()}{'' if scale is GPU else '; no GPU, so this is scaled down'}\n", flush=True)
    passed, outcome = run_tests(scale)
    print(f"Device tests on {scale.device}: {outcome}\n")

    print("| System on Pong | Environments | Steps/s | × the peer | Precision | Replay | Graphs |")
    print("|---" * 7 + "|", flush=True)
    peers = []
    for envs in (1, 16):
        peers.append(steps_per_second(Work("Pong"), envs, scale.seconds))
        print(f"| Stable-Baselines3's DQN | {envs} | {peers[-1]:,.0f} | | | cpu | no |")
    for preset, counts in scale.envs.items():
        for envs in counts:
            steps, *facts = time_preset(scale, preset, envs)
            ratio = f"{steps / max(peers):.2f}"
            print(
                f"| `{preset}` | {envs} | {steps:,.0f} | {ratio} | {' | '.join(facts)} |",
                flush=True,
            )
    print("\nThe peer is Stable-Baselines3's faster row. It does the work of `dqn`, in float32.\n")

    print(train_pong(scale, start + LIMIT - 20))
    print(f"\nAll of this took {(time.monotonic() - start) / 60:.1f} minutes.")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
