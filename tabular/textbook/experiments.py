"""Sutton & Barto's experiments. Each returns labelled results, with one row for each seed."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tabular.learner import Learner
from tabular.loops import Episodes
from tabular.mdp import MDP, Floats
from tabular.settings import Epsilon, Settings
from tabular.textbook import problems

_UNLIMITED = 10**12  # steps: these experiments count episodes
_TEXTBOOK = Settings(gamma=1.0, epsilon=Epsilon(0.1, 0.1, 0))


def _errors(mdp: MDP, settings: Settings, exact: Floats, runs: int, episodes: int) -> Floats:
    """RMS error over the states of a random walk after each episode, [runs, episodes]."""
    v = np.empty((runs, episodes, len(exact)))
    for seed in range(runs):
        learner = Learner(mdp, settings, seed)
        for episode in range(episodes):
            learner.run(_UNLIMITED, episodes=1)
            v[seed, episode] = learner.v[1:-1]
    return np.sqrt(np.mean((v - exact) ** 2, axis=2))


def _episodes(mdp: MDP, settings: Settings, runs: int, episodes: int) -> Episodes:
    """The logs of several seeds, each array [runs, episodes]."""
    logs = [Learner(mdp, settings, seed).run(_UNLIMITED, episodes) for seed in range(runs)]
    return Episodes._make(np.stack(columns) for columns in zip(*logs, strict=True))


def random_walk(runs: int = 100) -> dict[str, Floats]:
    """Example 6.2: RMS error after each of 100 episodes."""
    td = replace(_TEXTBOOK, algorithm="td", initial_value=0.5)
    mc = replace(td, algorithm="mc_prediction", visits="every")
    methods = {f"TD, α = {lr}": replace(td, lr=lr) for lr in (0.05, 0.1)}
    methods |= {f"Monte Carlo, α = {lr}": replace(mc, lr=lr) for lr in (0.01, 0.03)}
    mdp, exact = problems.random_walk(), np.arange(1, 6) / 6
    return {name: _errors(mdp, settings, exact, runs, 100) for name, settings in methods.items()}


def n_step_walk(ns: Iterable[int], alphas: Iterable[float], runs: int = 100) -> dict[str, Floats]:
    """Figure 7.2: RMS error over the first 10 episodes of the 19-state walk, for each α."""
    mdp, exact = problems.random_walk(19, left_reward=-1), np.linspace(-0.9, 0.9, 19)
    rates = [replace(_TEXTBOOK, algorithm="td", lr=lr) for lr in alphas]
    return {
        f"n = {n}": np.column_stack(
            [_errors(mdp, replace(td, n_step=n), exact, runs, 10).mean(axis=1) for td in rates]
        )
        for n in ns
    }


def cliff_walking(runs: int = 100) -> dict[str, Floats]:
    """Example 6.6: the return of each of 500 episodes."""
    mdp, settings = problems.cliff(), replace(_TEXTBOOK, lr=0.5)
    return {
        "SARSA": _episodes(mdp, replace(settings, algorithm="sarsa"), runs, 500).returns,
        "Q-learning": _episodes(mdp, settings, runs, 500).returns,
    }


def windy_gridworld(runs: int = 100) -> dict[str, Floats]:
    """Example 6.5: the length of each of SARSA's first 200 episodes."""
    settings = replace(_TEXTBOOK, algorithm="sarsa", lr=0.5)
    return {
        "SARSA": _episodes(problems.windy_gridworld(), settings, runs, 200).lengths.astype(float)
    }


def maximization_bias(runs: int = 10_000) -> dict[str, Floats]:
    """Figure 6.5: for each of 300 episodes, 100 if it went left (two steps) and otherwise 0."""
    mdp, single = problems.maximization_bias(), replace(_TEXTBOOK, lr=0.1)
    methods = {"Q-learning": single, "Double Q-learning": replace(single, algorithm="double_q")}
    return {
        name: np.where(_episodes(mdp, settings, runs, 300).lengths == 2, 100.0, 0.0)
        for name, settings in methods.items()
    }


def dyna_maze(runs: int = 30) -> dict[str, Floats]:
    """Figure 8.2: the length of each of 50 episodes."""
    mdp, dyna = problems.dyna_maze(), replace(_TEXTBOOK, algorithm="dyna_q", gamma=0.95, lr=0.1)
    methods = {f"{n} planning steps": replace(dyna, planning_steps=n) for n in (0, 5, 50)}
    return {name: _episodes(mdp, s, runs, 50).lengths.astype(float) for name, s in methods.items()}


def exploration_trap(runs: int = 200, blocks: int = 50, steps: int = 2_000) -> dict[str, Floats]:
    """After each block of so many steps, 100 if the greedy action is `down` and otherwise 0."""
    methods = {
        "Monte Carlo": replace(_TEXTBOOK, algorithm="mc_control"),
        "SARSA": replace(_TEXTBOOK, algorithm="sarsa"),
        "Q-learning": _TEXTBOOK,
    }
    mdp, down = problems.exploration_trap(), {name: np.empty((runs, blocks)) for name in methods}
    for name, settings in methods.items():
        for seed in range(runs):
            learner = Learner(mdp, settings, seed)
            for block in range(blocks):
                learner.run(steps)
                down[name][seed, block] = 100 * learner.policy()[0, 1]
    return down
