"""The book's figures, drawn from its problems and experiments."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tabular.plots import plot_curves, plot_grid
from tabular.policies import uniform
from tabular.solvers import evaluate_policy, policy_iteration
from tabular.textbook import experiments, problems


def gridworlds(axes: list[Axes], runs: int) -> None:
    large, small = problems.gridworld(), problems.small_gridworld()
    plot_grid(large, evaluate_policy(large, uniform(large.available), 0.9).v, ax=axes[0])
    best = policy_iteration(large, 0.9)
    plot_grid(large, best.v, best.greedy(), axes[1])
    random = evaluate_policy(small, uniform(small.available), 1.0)
    plot_grid(small, random.v, random.greedy(), axes[2])
    titles = [
        "Random policy (Figure 3.2)",
        "Optimal (Figure 3.5)",
        "Random, then greedy (Figure 4.1)",
    ]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title)


def random_walks(axes: list[Axes], runs: int) -> None:
    plot_curves(experiments.random_walk(runs), ylabel="RMS error", ax=axes[0])
    axes[0].set(title="TD and Monte Carlo (Example 6.2)", ylim=(0, 0.25))
    alphas = [0.02, 0.05, *np.arange(1, 11) / 10]
    errors = experiments.n_step_walk([1, 2, 4, 8, 32], alphas, runs)
    plot_curves(errors, "α", "RMS error over 10 episodes", alphas, axes[1])
    axes[1].set(title="n-step TD on 19 states (Figure 7.2)", ylim=(0.2, 0.55))
    axes[1].legend(frameon=False, fontsize=8, ncols=5, loc="lower center")


def windy_gridworld(axes: list[Axes], runs: int) -> None:
    mdp = problems.windy_gridworld()
    best = policy_iteration(mdp, 1.0)
    plot_grid(mdp, best.v, best.greedy(), axes[0]).set_title("Optimal values and policy")
    plot_curves(experiments.windy_gridworld(runs), ylabel="steps", ax=axes[1])
    axes[1].set(title="Windy gridworld (Example 6.5)", ylim=(0, 200))


def cliff_walking(axes: list[Axes], runs: int) -> None:
    mdp = problems.cliff()
    best = policy_iteration(mdp, 1.0)
    plot_grid(mdp, best.v, best.greedy(), axes[0]).set_title("Optimal values and policy")
    plot_curves(experiments.cliff_walking(5 * runs), ax=axes[1])
    axes[1].set(title="Cliff walking (Example 6.6)", ylim=(-100, 0))


def exploration(axes: list[Axes], runs: int) -> None:
    plot_curves(experiments.maximization_bias(50 * runs), ylabel="% going left", ax=axes[0])
    axes[0].set(title="Maximisation bias (Figure 6.5)", ylim=(0, 100))
    down = experiments.exploration_trap(2 * runs, blocks=50, steps=20)
    plot_curves(down, "step", "% preferring down", np.arange(1, 51) * 20, axes[1])
    axes[1].set_title("The exploration trap")


def dyna_maze(axes: list[Axes], runs: int) -> None:
    mdp = problems.dyna_maze()
    best = policy_iteration(mdp, 0.95)
    plot_grid(mdp, best.v, best.greedy(), axes[0]).set_title("Optimal values and policy")
    plot_curves(experiments.dyna_maze(runs), ylabel="steps", ax=axes[1])
    axes[1].set(title="Dyna-Q (Figure 8.2)", ylim=(0, 800))


def draw_all(directory: Path, runs: int = 100) -> list[Path]:
    """Write one PNG for each figure. Noisier experiments use a multiple of `runs` seeds."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for draw in [gridworlds, random_walks, windy_gridworld, cliff_walking, exploration, dyna_maze]:
        all_grids = draw is gridworlds
        figure = Figure(figsize=(10, 3.5), layout="compressed" if all_grids else "constrained")
        draw(list(figure.subplots(1, 3 if all_grids else 2)), runs)
        paths.append(directory / f"{draw.__name__}.png")
        figure.savefig(paths[-1], dpi=90)
    return paths
