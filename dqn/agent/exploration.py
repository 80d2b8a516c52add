"""ε-greedy, and the linear schedules that ε, β and the learning rate follow."""

from collections.abc import Callable

import numpy as np


def linear(start: float, end: float, length: int, elapsed: int) -> float:
    """`start` while `elapsed` is negative, `end` once it reaches `length`, and a line between."""
    if elapsed < 0:
        return start
    return end if elapsed >= length else start + (end - start) * elapsed / length


def epsilon_greedy(
    greedy: Callable[[], np.ndarray],
    count: int,
    actions: int,
    epsilon: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """`count` actions, each random with probability ε. `greedy` is called only if one is not."""
    chance, choice = rng.random((2, count))
    explore, random = chance < epsilon, (choice * actions).astype(np.int64)
    return random if explore.all() else np.where(explore, random, greedy())
