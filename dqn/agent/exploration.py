"""Rules for acting. Each gets a `Choice`, and gives one action for each environment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

QValues = Callable[[np.ndarray], np.ndarray]  # encoded observations → [batch, actions]


@dataclass
class Choice:
    """What a rule gets to see. Actions are numbered from 0."""

    observation: np.ndarray  # `[envs, ...]`
    actions: int  # how many there are
    step: int
    epsilon: float  # the present value of the schedule `agent.epsilon`
    rng: np.random.Generator  # saved with the run
    q_values: QValues
    mask: np.ndarray | None = None  # `[envs, actions]`: True for the legal ones

    @cached_property
    def q(self) -> np.ndarray:
        """`[envs, actions]`, and −inf if illegal. The network runs only if a rule asks for this."""
        return self.q_values(self.observation)


Exploration = Callable[[Choice], np.ndarray]


def epsilon_greedy(choice: Choice) -> np.ndarray:
    """A random legal action with probability ε, and otherwise the best."""
    chance, pick = choice.rng.random((2, len(choice.observation)))
    explore, random = chance < choice.epsilon, (pick * choice.actions).astype(np.int64)
    if choice.mask is not None:
        random = _column_at(pick, choice.mask)
    return random if explore.all() else np.where(explore, random, choice.q.argmax(1))


def boltzmann(choice: Choice, *, temperature: Annotated[float, Field(gt=0)] = 1.0) -> np.ndarray:
    """Each action with a probability in proportion to exp(Q / temperature)."""
    q = choice.q.astype(np.float64)
    return draw(np.exp((q - q.max(1, keepdims=True)) / temperature), choice.rng)


def draw(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One column of each row, with a probability in proportion to its weight."""
    return _column_at(rng.random(len(weights)), weights)


def _column_at(fractions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    cumulative = weights.cumsum(1)
    return (cumulative > fractions[:, None] * cumulative[:, -1:]).argmax(1)


EXPLORATIONS: dict[str, Callable[..., np.ndarray]] = {
    "epsilon_greedy": epsilon_greedy,
    "boltzmann": boltzmann,
}
