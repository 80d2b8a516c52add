"""Problems with known answers. Numbers refer to Sutton & Barto, second edition."""

import numpy as np

from tabular.grids import MOVES, move, text_map
from tabular.mdp import MDP, Floats, Grid, Outcome
from tabular.spaces import MAX_ENTRIES


def _size(name: str, value: float, least: int, outcomes_each: int) -> int:
    """Check a size, which may be written as 1e6, before anything of that size is built."""
    most = MAX_ENTRIES // outcomes_each
    if not (least <= value <= most and value == int(value)):
        raise ValueError(f"{name} is {value}, but must be a whole number from {least} to {most:,}.")
    return int(value)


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
    states = _size("states", states, 1, outcomes_each=2)
    inner = np.arange(1, states + 1)
    # Each of the two ends has one outcome, which stays there. The states between have two.
    s2 = np.r_[0, np.column_stack([inner - 1, inner + 1]).ravel(), states + 1]
    probability, reward = np.full(len(s2), 0.5), np.zeros(len(s2))
    probability[[0, -1]], reward[[1, -2]] = 1.0, (left_reward, 1.0)
    offsets, ends = np.r_[0, 1 : len(s2) : 2, len(s2)], (s2 == 0) | (s2 == states + 1)
    middle = (states + 1) // 2
    grid = Grid(("H" + "." * (middle - 1) + "S" + "." * (states - middle) + "G",), ((0, 0),))
    return MDP((states + 2, 1), offsets, probability, s2, reward, ends, start=middle, grid=grid)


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


def _fork(safe_reward: float, second_rewards: Floats, noise: float = 0.0) -> MDP:
    """In state 0, action 0 ends with `safe_reward`, and action 1 leads to one more choice."""
    actions = len(second_rewards)
    second, end = 1, 2
    s2, reward = np.full((3, actions), end), np.zeros((3, actions))
    s2[0, 1::2], reward[0, ::2], reward[second] = second, safe_reward, second_rewards
    return MDP(
        (3, actions),
        offsets=np.arange(s2.size + 1),
        probability=np.ones(s2.size),
        next_state=s2.ravel(),
        reward=reward.ravel(),
        terminated=s2.ravel() == end,
        choices=[2, actions, actions],
        noise=[0, noise, 0],
    )


def maximization_bias(actions: int = 10) -> MDP:
    """Example 6.7: right (0) pays 0; left (1) leads to B, whose actions pay N(−0.1, 1)."""
    return _fork(0.0, np.full(_size("actions", actions, 2, 3), -0.1), noise=1.0)


def exploration_trap(actions: int = 4) -> MDP:
    """Up (0) pays 1; down (1) leads to a state where action 0 pays 10 and the others −1000."""
    rewards = np.full(_size("actions", actions, 2, 3), -1000.0)
    rewards[0] = 10.0
    return _fork(1.0, rewards)


def random_mdp(
    states: int = 50, actions: int = 4, successors: int = 3, seed: int = 0, ending: float = 0.0
) -> MDP:
    """Each state and action has `successors` outcomes, with random chances and rewards in ±1.

    Successors are drawn independently, so two may coincide. Each outcome is terminal with
    probability `ending`. Episodes start anywhere.
    """
    if not 0 <= ending <= 1:
        raise ValueError(f"ending is {ending}, but must be from 0 to 1.")
    successors = _size("successors", successors, 1, outcomes_each=1)
    actions = _size("actions", actions, 1, successors)
    states = _size("states", states, 1, actions * successors)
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
