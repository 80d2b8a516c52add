"""Problems with known answers. Numbers refer to Sutton & Barto, second edition."""

import numpy as np

from tabular.grids import MOVES, move, text_map
from tabular.mdp import MDP, Grid, Outcome
from tabular.spaces import check_table_size


def gridworld() -> MDP:
    """Example 3.5: A pays 10 and B pays 5 to be sent down the grid; an edge costs 1. Never ends."""
    grid = Grid((".A.B.", ".....", ".....", ".....", "....."), MOVES)
    jumps = {1: (21, 10.0), 3: (13, 5.0)}
    outcomes = []
    for s, a in np.ndindex(25, 4):
        s2 = move(grid, s, a)
        outcomes.append(Outcome(s, a, 1.0, *jumps.get(s, (s2, -1.0 if s2 == s else 0.0))))
    return MDP.from_outcomes((25, 4), outcomes, start=np.full(25, 1 / 25), grid=grid)


def small_gridworld() -> MDP:
    """Example 4.1: each step costs 1 until one of two corners."""
    return text_map("GSSS/SSSS/SSSS/SSSG")


def random_walk(states: int = 5, left_reward: float = 0.0) -> MDP:
    """Examples 6.2 and 7.1: a fair walk from the middle of states 1 to `states`, with one action.

    Leaving on the right pays 1, and on the left `left_reward`.
    """
    if states < 1:
        raise ValueError(f"states is {states}, but must be at least 1.")
    ends = {0: left_reward, states + 1: 1.0}
    outcomes = [Outcome(s, 0, 1.0, s, 0.0, True) for s in ends] + [
        Outcome(s, 0, 0.5, s2, ends.get(s2, 0.0), s2 in ends)
        for s in range(1, states + 1)
        for s2 in (s - 1, s + 1)
    ]
    middle = (states + 1) // 2
    grid = Grid(("H" + "." * (middle - 1) + "S" + "." * (states - middle) + "G",), ((0, 0),))
    return MDP.from_outcomes((states + 2, 1), outcomes, start=middle, grid=grid)


def predictor() -> MDP:
    """Example 6.4, as its eight episodes describe it: A leads to B, which pays 1 in 3 of 4."""
    a, b, end = range(3)
    outcomes = [
        Outcome(a, 0, 1.0, b, 0.0),
        Outcome(b, 0, 0.75, end, 1.0, True),
        Outcome(b, 0, 0.25, end, 0.0, True),
        Outcome(end, 0, 1.0, end, 0.0, True),
    ]
    return MDP.from_outcomes((3, 1), outcomes, start=[1 / 8, 7 / 8, 0])


def windy_gridworld() -> MDP:
    """Example 6.5: a wind blows upwards through the middle columns."""
    rows = ["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3
    return text_map(rows, wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0])


def cliff() -> MDP:
    """Example 6.6: the shortest way runs along a cliff."""
    return text_map(["." * 12] * 3 + ["SCCCCCCCCCCG"])


def dyna_maze() -> MDP:
    """Example 8.1: only the goal pays."""
    rows = """
        .......#G
        ..#....#.
        S.#....#.
        ..#......
        .....#...
        .........
    """
    return text_map(rows, step_reward=0.0, goal_reward=1.0)


def _fork(safe_reward: float, second_rewards: list[float], noise: float = 0.0) -> MDP:
    """In state 0, action 0 ends with `safe_reward`, and action 1 leads to one more choice."""
    actions = len(second_rewards)
    if actions < 2:
        raise ValueError("actions must be at least 2.")
    first, second, end = range(3)
    outcomes = []
    for a, reward in enumerate(second_rewards):
        outcomes += [
            Outcome(first, a, 1.0, second, 0.0)
            if a % 2
            else Outcome(first, a, 1.0, end, safe_reward, True),
            Outcome(second, a, 1.0, end, reward, True),
            Outcome(end, a, 1.0, end, 0.0, True),
        ]
    return MDP.from_outcomes(
        (3, actions), outcomes, choices=[2, actions, actions], noise=[0, noise, 0]
    )


def maximization_bias(actions: int = 10) -> MDP:
    """Example 6.7: right (0) pays 0; left (1) leads to B, whose actions pay N(−0.1, 1)."""
    return _fork(0.0, [-0.1] * actions, noise=1.0)


def exploration_trap(actions: int = 4) -> MDP:
    """Up (0) pays 1; down (1) leads to a state where action 0 pays 10 and the others −1000."""
    return _fork(1.0, [10.0] + [-1000.0] * (actions - 1))


def random_mdp(
    states: int = 50, actions: int = 4, successors: int = 3, seed: int = 0, ending: float = 0.0
) -> MDP:
    """Each state and action has `successors` outcomes, with random chances and rewards in ±1.

    Successors are drawn independently, so two may coincide. Each outcome is terminal with
    probability `ending`. Episodes start anywhere.
    """
    if min(states, actions, successors) < 1 or not 0 <= ending <= 1:
        raise ValueError("states, actions and successors must be at least 1, and ending 0 to 1.")
    states, actions, successors = int(states), int(actions), int(successors)  # as in 1e6
    check_table_size(states, actions * successors)
    rng = np.random.default_rng(seed)
    size = states * actions * successors
    return MDP(
        (states, actions),
        offsets=np.arange(0, size + 1, successors),
        probability=rng.dirichlet(np.ones(successors), states * actions).ravel(),
        next_state=rng.integers(states, size=size),
        reward=rng.uniform(-1, 1, size),
        terminated=rng.random(size) < ending,
        start=np.full(states, 1 / states),
    )
