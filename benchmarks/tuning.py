"""What `dqn tune` gains from a poor start, when it is killed half-way and started again.

python benchmarks/tuning.py [--trials 16] [--seeds 5] [--out DIR] [KEY=VALUE ...]

LunarLander needs `pip install box2d`.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

from harness import DQN, hardware
from installs import require

LEAST_GAIN, MOST_MINUTES = 100, 30


def finished(root):
    """When each file of each finished trial was written. Its own summary says if it is finished."""
    return {
        path.parent.name: {file: file.stat().st_mtime_ns for file in files(path.parent)}
        for path in root.glob("trials/*/summary.json")
        if json.loads(path.read_text())["status"] == "finished"
    }


def files(run):
    return [run / name for name in ("summary.json", "config.yaml", "policy.safetensors")]


def measure(args, root):
    command = [*DQN, "tune", f"run_dir='{root}'", "agent=dqn", "env=LunarLander-v3"]
    command += [*args.overrides, "--trials", str(args.trials), "--seeds", str(args.seeds)]
    start = time.perf_counter()
    with subprocess.Popen(command) as search:
        while len(before := finished(root)) < max(args.trials // 2, 1):
            if search.poll() is not None:
                raise SystemExit("The search ended before it could be killed.")
            time.sleep(0.2)
        search.kill()
    print(f"Killed with SIGKILL after {len(before)} of {args.trials} trials.", flush=True)
    if subprocess.run(command).returncode:
        raise SystemExit("The search failed after its restart.")
    minutes = (time.perf_counter() - start) / 60

    after, result = finished(root), json.loads((root / "result.json").read_text())
    repeated = [name for name in before if after.get(name) != before[name]]
    # Nor may a finished trial come back under another number.
    repeated += [
        name
        for name in after.keys() - before.keys()
        if any(settings(root, name) == settings(root, earlier) for earlier in before)
    ]
    print(hardware())
    print(f"Finished trials: {len(after)}. Of those before the kill, run again: {len(repeated)}.")
    print(f"Gain on fresh seeds: {result['gain']:.0f} (wanted: at least {LEAST_GAIN}).")
    print(f"Minutes: {minutes:.1f} (wanted: at most {MOST_MINUTES}).")
    return not repeated and result["gain"] >= LEAST_GAIN and minutes <= MOST_MINUTES


def settings(root, trial):
    return (root / "trials" / trial / "config.yaml").read_text()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, help="a new directory in which to keep the search")
    args = parser.parse_intermixed_args()
    if args.out and args.out.exists():
        parser.error(f"{args.out} exists, and the time would leave out what it holds")
    has_own_env = any(word.startswith("env=") for word in args.overrides)
    require("optuna box2d", "optuna", *([] if has_own_env else ["Box2D"]))
    with tempfile.TemporaryDirectory() as directory:
        raise SystemExit(0 if measure(args, args.out or Path(directory, "search")) else 1)
