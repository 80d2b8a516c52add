"""What the tabular learners achieve over many seeds: python -m benchmarks.tabular_results

Every run is seeded, so the figures repeat. ± is two standard errors over the seeds.
"""

import gymnasium
import numpy as np

from tabular import ALGORITHMS, Learner, Settings
from tabular.mdp import Floats
from tabular.settings import N_STEP, PREDICTION
from tabular.textbook import experiments


def spread(runs: Floats, digits: int = 1) -> str:
    error = 2 * runs.std(ddof=1) / np.sqrt(len(runs))
    return f"{runs.mean():.{digits}f} ± {error:.{digits}f}"


def textbook() -> None:
    print("Random walk, RMS error after 100 episodes (100 seeds)")
    for name, runs in experiments.random_walk(100).items():
        print(f"  {name}: {spread(runs[:, -1], 3)}")
    print("19-state walk, RMS error at the best α (200 seeds)")
    alphas = np.arange(1, 11) / 10
    for name, runs in experiments.n_step_walk([1, 2, 4, 8, 16], alphas, 200).items():
        best = runs.mean(axis=0).argmin()
        print(f"  {name}: {spread(runs[:, best], 3)} at α = {alphas[best]}")
    print("Cliff walking, mean return of episodes 301 to 500 (500 seeds)")
    for name, runs in experiments.cliff_walking(500).items():
        print(f"  {name}: {spread(runs[:, 300:].mean(axis=1))}")
    print("Maximisation bias, % going left at episode 300 (10,000 seeds)")
    for name, runs in experiments.maximization_bias(10_000).items():
        print(f"  {name}: {spread(runs[:, -1])}, peak {runs.mean(axis=0).max():.1f}")
    print("Dyna maze, first episode whose mean length is under 30 steps (100 seeds)")
    for name, runs in experiments.dyna_maze(100).items():
        print(f"  {name}: {np.argmax(runs.mean(axis=0) < 30) + 1}")
    print("Exploration trap, % preferring down after 100,000 steps at ε 0.1 (1,000 seeds)")
    for name, runs in experiments.exploration_trap(1000, blocks=1, steps=100_000).items():
        print(f"  {name}: {runs.mean():.1f}")


def shares(env: str, settings: Settings, steps: int, seeds: int = 20) -> str:
    """How the greedy policies of several seeds compare with the optimum."""
    truths = []
    for seed in range(seeds):
        learner = Learner(gymnasium.make(env), settings, seed)
        learner.run(steps)
        truths.append(learner.truth())
    best, values = truths[0]["optimal_value"], np.array([t["greedy_value"] for t in truths])
    worst = 1 - (best - values.min()) / abs(best)
    return f"worst {worst:.1%} of optimal; {(values > best - 1e-9).sum()} of {seeds} seeds optimal"


def control() -> None:
    print("Slippery FrozenLake after 1,000,000 steps, default settings")
    methods: list[dict] = [{"algorithm": name} for name in ALGORITHMS]
    methods += [{"algorithm": name, "n_step": 3} for name in N_STEP]
    methods += [{"algorithm": "mc_control", "exploring_starts": True}]
    for method in methods:
        if method["algorithm"] not in PREDICTION:
            name = " ".join(f"{key}={value}" for key, value in method.items())
            print(f"  {name}: {shares('FrozenLake-v1', Settings(**method), 1_000_000)}")
    print("Q-learning after 500,000 steps, default settings")
    for env in ["Taxi-v4", "CliffWalking-v1"]:
        print(f"  {env}: {shares(env, Settings(), 500_000)}")


if __name__ == "__main__":
    textbook()
    control()
