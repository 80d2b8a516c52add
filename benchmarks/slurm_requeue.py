"""A sweep on a real Slurm: one job is pre-empted and runs out of time, and must end with the
weights of a run that was never stopped.

    benchmarks/slurm_node.sh python benchmarks/slurm_requeue.py [STEPS]

STEPS should take well over the 40 seconds that a job has at most before Slurm's warning.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import DQN, hardware, train

import dqn

STEPS = int(float(sys.argv[1])) if sys.argv[1:] else 250_000
RUN = ["env=CartPole-v1", "threads=1", "eval.every=0"]
SMALL = ["hydra.launcher.cpus_per_task=1", "hydra.launcher.mem_gb=1"]
# Slurm warns up to 30 s early, and a warning that meets a job's start-up kills it.
SHORT = ["hydra.launcher.timeout_min=1", "hydra.launcher.signal_delay_s=20"]


def without_a_gpu(root):
    for why, more in (("no GPU to ask for", []), ("none given", ["hydra.launcher.gres=null"])):
        words = [*DQN, "train", "launcher=slurm", f"run_dir={root}", *RUN, *SMALL, *more]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 1, done.stderr
        print(f"{why}:", *re.findall(r".*(?:stopped|failed):.*", done.stderr))


def long_job(root):
    runs = dqn.status(root) if list(root.glob("*/summary.json")) else []
    return next((run for run in runs if run["target_steps"] == STEPS), {})


def requeued(root):
    words = ["launcher=slurm_cpu", f"run_dir={root}", f"steps=2000,{STEPS}", *RUN, *SMALL, *SHORT]
    with subprocess.Popen([*DQN, "train", *words]) as sweep:
        while not (long_job(root).get("steps") and long_job(root)["state"] == "running"):
            assert sweep.poll() is None
            time.sleep(0.5)
        jobs = subprocess.check_output(["squeue", "-h", "-o", "%i"], text=True).split()
        # What Slurm does to a job that it pre-empts: SIGTERM, SIGKILL, and back to the queue.
        subprocess.run(["scontrol", "requeue", max(jobs)], check=True)
    assert sweep.returncode == 0
    directory = root / long_job(root)["run"]
    resumed = re.findall(r"Resuming at step ([\d,]+)", (directory / "output.log").read_text())
    logs = "".join(path.read_text() for path in root.glob(".submitit/*/*.err"))
    timeouts = logs.count("this job is timed-out")
    print(f"Pre-empted once and timed out {timeouts} times; resumed at {' and '.join(resumed)}.")
    assert timeouts and len(resumed) > 1, "It was too quick to time out. Give more STEPS."
    return (directory / "policy.safetensors").read_bytes()


with tempfile.TemporaryDirectory() as scratch:
    print(hardware(), subprocess.check_output(["sinfo", "--version"], text=True), sep="; ", end="")
    without_a_gpu(Path(scratch, "gpu"))
    weights = requeued(Path(scratch, "sweep"))
    with train(*RUN, f"steps={STEPS}") as whole:
        same = weights == (whole.run.directory / "policy.safetensors").read_bytes()
    print(f"policy.safetensors equals the uninterrupted run's, byte for byte: {same}")
    sys.exit(not same)
