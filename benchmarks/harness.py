"""What the benchmarks share: the hardware's name, and running the product as users do."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import dqn  # noqa: E402
from dqn import machine  # noqa: E402
from dqn.config.compose import CONFIGS  # noqa: E402
from dqn.runs.run import Run  # noqa: E402

machine.tune_runtime()  # as a run does, before anything imports torch
os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "benchmarks")])
DQN = [sys.executable, "-P", "-m", "dqn"]
LEARNING = ("agent.learning_starts=800", "agent.epsilon.steps=0", "agent.epsilon.end=0.01")
UNSCALED = "agent.standardize_inputs=false agent.normalize_targets=false"
DEEP_PRESETS = sorted(
    p.stem for p in CONFIGS.glob("agent/*.yaml") if "algorithm" not in p.read_text()
)


def hardware():
    import torch

    kernels = torch.backends.cpu.get_cpu_capability()
    bfloat16 = "with" if torch.cpu._is_avx512_bf16_supported() else "no"
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return (
        f"{machine.processor()} ({kernels}, {bfloat16} bfloat16), {machine.usable_cores()} cores"
        f"{gpu}; torch {torch.__version__}"
    )


@contextmanager
def train(*overrides):
    """A whole `dqn train` process, in a directory that lasts as long as the block."""
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        done = subprocess.run(
            [*DQN, "train", f"run_dir='{directory}'", *overrides], capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(done.stderr)
        yield SimpleNamespace(run=Run(Path(directory)), seconds=time.perf_counter() - start)


def build(*overrides):
    """`dqn.build`, for as long as the benchmark goes on."""
    return dqn.build(overrides=["steps=1e12", *overrides])


def learning(preset):
    """Overrides with which a preset learns, and acts greedily, from the start."""
    return f"agent={preset}", *(LEARNING[1:] if preset == "pqn" else LEARNING)


def settle(training, updates=3):
    for _ in training:
        if training.updates >= updates:
            break


def speed(training, seconds):
    """It ends with an update, so after `settle` it spans whole rollouts."""
    training.agent.check_finite()  # waits for a GPU
    first, start = training.steps, time.perf_counter()
    while time.perf_counter() - start < seconds:
        updates = training.updates
        for _ in training:
            if training.updates > updates or not updates:
                break
    training.agent.check_finite()
    return (training.steps - first) / (time.perf_counter() - start)
