"""Gymnasium ids for the shipped problems. Nothing heavy is imported until one is made."""

from pkgutil import resolve_name
from typing import Any

import gymnasium

# Gymnasium keeps the namespace "tabular" for environments of its own.
NAMESPACE = "textbook"

# name: (the function that builds its MDP, its arguments, the time limit)
_PROBLEMS: dict[str, tuple[str, dict[str, Any], int | None]] = {
    "Gridworld": ("textbook.problems:gridworld", {}, 100),
    "SmallGridworld": ("textbook.problems:small_gridworld", {}, None),
    "RandomWalk": ("textbook.problems:random_walk", {}, None),
    "RandomWalk19": ("textbook.problems:random_walk", {"states": 19, "left_reward": -1.0}, None),
    "Predictor": ("textbook.problems:predictor", {}, None),
    "WindyGridworld": ("textbook.problems:windy_gridworld", {}, None),
    "Cliff": ("textbook.problems:cliff", {}, None),
    "MaximizationBias": ("textbook.problems:maximization_bias", {}, None),
    "DynaMaze": ("textbook.problems:dyna_maze", {}, None),
    "ExplorationTrap": ("textbook.problems:exploration_trap", {}, None),
    "RandomMDP": ("textbook.problems:random_mdp", {}, 100),
    "TextMap": ("grids:text_map", {"rows": "S.../.#.H/...G"}, None),
    "Arrays": ("mdp:MDP.from_arrays", {}, None),
    "Table": ("mdp:MDP.from_table", {}, None),
}


def make_env(problem: str, render_mode: str | None = None, **arguments: Any) -> gymnasium.Env:
    """The entry point of every id."""
    from tabular.envs import MDPEnv

    builder = resolve_name(f"tabular.{_PROBLEMS[problem][0]}")
    return MDPEnv(builder(**arguments), render_mode)


def register_envs() -> None:
    """Register `textbook/Gridworld-v0` and the rest. Calling it again does nothing."""
    for problem, (_, arguments, time_limit) in _PROBLEMS.items():
        env_id = f"{NAMESPACE}/{problem}-v0"
        if env_id not in gymnasium.registry:
            gymnasium.register(
                env_id,
                f"{__name__}:make_env",
                max_episode_steps=time_limit,
                kwargs={"problem": problem, **arguments},
            )
