"""How fast the tabular package is: python -m benchmarks.tabular_speed [--process]

Every learner on Taxi beside a Python loop over Gymnasium, and the solve of a million states.
"""

import argparse
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np
import psutil

import tabular
from tabular.settings import N_STEP
from tabular.solvers import bellman_backup

ROOT = Path(__file__).resolve().parents[1]
ENV = "Taxi-v4"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def peak_gigabytes() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e9
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def python_loop(steps: int) -> None:
    """Q-learning as it is usually written. Its step size is constant, the cheapest kind."""
    env, rng = gymnasium.make(ENV), np.random.default_rng(0)
    q = np.zeros((500, 6))
    s, _ = env.reset(seed=0)
    for _ in range(steps):
        a = int(rng.integers(6) if rng.random() < 0.1 else q[s].argmax())
        s2, r, terminated, truncated, _ = env.step(a)
        q[s, a] += 0.1 * (float(r) + (0.0 if terminated else 0.99 * q[s2].max()) - q[s, a])
        s = env.reset()[0] if terminated or truncated else s2


def rate(run: Callable[[int], object], steps: int, repeats: int) -> float:
    """The median steps per second, after one step that compiles or loads the loop."""
    run(1)
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        run(steps)
        seconds.append(time.perf_counter() - began)
    return steps / statistics.median(seconds)


def library(settings: tabular.Settings, model: bool) -> Callable[[int], object]:
    """A whole call: make the environment and the learner, then learn."""

    def run(steps: int) -> object:
        env = gymnasium.make(ENV)  # any unknown wrapper hides the model
        return tabular.Learner(env if model else gymnasium.Wrapper(env), settings).run(steps)

    return run


def learners(steps: int, repeats: int, baseline: float) -> None:
    print("\n| Learner | Compiled, steps/s | × the Python loop | Without a model, steps/s |")
    print("|---|---|---|---|")
    methods = {name: tabular.Settings(name) for name in tabular.ALGORITHMS}
    methods |= {f"{name}, n_step=4": tabular.Settings(name, n_step=4) for name in N_STEP}
    for name, settings in methods.items():
        compiled = rate(library(settings, model=True), steps, repeats)
        stepped = rate(library(settings, model=False), 20_000, repeats)
        print(f"| {name} | {compiled:,.0f} | {compiled / baseline:.0f} | {stepped:,.0f} |")


def whole_process(baseline: float, steps: int = 50_000_000) -> None:
    with tempfile.TemporaryDirectory() as directory:
        arguments = ["agent=q_learning", f"env={ENV}", f"steps={steps}", f"run_dir={directory}/run"]
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "train.py", *arguments], cwd=ROOT, check=True, stdout=subprocess.PIPE
        )
        seconds = time.perf_counter() - began
    print(
        f"\ntrain.py, {steps:,} steps as a whole process: {seconds:.1f} s, "
        f"{steps / seconds / baseline:.0f} × the Python loop"
    )


def million_states(gamma: float = 0.95) -> None:
    began = time.perf_counter()
    mdp = tabular.random_mdp(states=1_000_000, actions=4, successors=3)
    built = time.perf_counter()
    values = tabular.value_iteration(mdp, gamma, tolerance=1e-6)
    solved, peak = time.perf_counter(), peak_gigabytes()
    # The residual bounds the error independently of the solver's own stopping rule.
    q = values.q
    bound = abs(bellman_backup(mdp, q, gamma) - q).max() / (1 - gamma)
    print(
        f"A million states: built in {built - began:.1f} s, solved in {solved - built:.1f} s, "
        f"peak memory {peak:.2f} GB, error in Q at most {bound:.1e}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=float, default=1e7, help="steps for each compiled learner")
    parser.add_argument("--repeats", type=int, default=3, help="timings to take the median of")
    parser.add_argument("--process", action="store_true", help="also time train.py from outside")
    arguments = parser.parse_args()
    print(f"{processor()}, one thread, Python {platform.python_version()}")
    million_states()  # first, so that the peak is its own
    baseline = rate(python_loop, 200_000, arguments.repeats)
    print(f"Q-learning as a Python loop over Gymnasium's {ENV}: {baseline:,.0f} steps/s")
    learners(int(arguments.steps), arguments.repeats, baseline)
    if arguments.process:
        whole_process(baseline)


if __name__ == "__main__":
    main()
