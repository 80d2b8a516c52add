"""Sutton & Barto's statistical results, each within its noise, and the pictures of them."""

import numpy as np
import pytest
from PIL import Image

from tabular import plots, text_map, value_iteration
from tabular.textbook import experiments, figures, problems


def means(results):
    return [runs.mean(axis=0) for runs in results.values()]


def test_td_beats_monte_carlo_on_the_random_walk():
    *td, slow_mc, fast_mc = means(experiments.random_walk(runs=40))
    assert (np.maximum(*td) < np.minimum(slow_mc, fast_mc))[5:].all()


def test_four_step_returns_are_best_on_the_long_walk():
    errors = experiments.n_step_walk([1, 4, 32], [0.1, 0.4, 0.8], runs=60)
    one, four, many = (curve.min() for curve in means(errors))
    assert four == pytest.approx(0.27, abs=0.02) and four < min(one, many) - 0.05


def test_sarsa_earns_more_than_q_learning_beside_the_cliff():
    sarsa, q_learning = (curve[-200:].mean() for curve in means(experiments.cliff_walking(100)))
    assert sarsa == pytest.approx(-25, abs=3) and q_learning == pytest.approx(-50, abs=3)


def test_double_q_learning_escapes_the_maximization_bias():
    single, double = means(experiments.maximization_bias(runs=1500))
    assert single.max() > 90 and single[-10:].mean() == pytest.approx(13, abs=2)
    assert double.max() < 55 and double[-10:].mean() == pytest.approx(7, abs=1.5)


def test_planning_shortens_learning_in_the_maze():
    episodes = [np.argmax(curve < 30) + 1 for curve in means(experiments.dyna_maze(runs=60))]
    assert episodes == pytest.approx([25, 5, 3], rel=0.2)


def test_only_q_learning_finds_the_optimum_of_the_exploration_trap():
    monte_carlo, sarsa, q_learning = means(
        experiments.exploration_trap(100, blocks=1, steps=20_000)
    )
    assert monte_carlo <= 5 and sarsa <= 5 and q_learning == 100


def test_a_grid_shows_each_value_and_arrow_in_its_cell():
    mdp = text_map("S#/.G")
    best = value_iteration(mdp, 1.0)
    ax = plots.plot_grid(mdp, best.v, best.greedy())
    numbers = {text.get_position(): text.get_text() for text in ax.texts if "-" in text.get_text()}
    assert {place: float(text) for place, text in numbers.items()} == {(0, 0): -2, (0, 1): -1}
    (arrows,) = ax.collections
    assert (arrows.U.tolist(), arrows.V.tolist()) == ([0, 1], [1, 0])  # down, then right
    with pytest.raises(ValueError, match="not a grid"):
        plots.plot_grid(problems.random_mdp(), np.zeros(50))


def test_a_curve_is_the_mean_of_its_runs():
    (line,) = plots.plot_curves({"a": [[0, 2], [2, 6]]}).lines
    assert line.get_xydata().tolist() == [[1, 1], [2, 4]]


def test_every_figure_is_drawn(tmp_path):
    paths = figures.draw_all(tmp_path, runs=1)
    assert len(paths) == 6 and all(np.asarray(Image.open(path)).std() > 10 for path in paths)
