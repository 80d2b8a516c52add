"""Rules for acting. Each gets a `Choice`, and gives one action for each environment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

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

    def is_greedy(self, actions: np.ndarray) -> np.ndarray:
        return self.q[np.arange(len(actions)), actions] == self.q.max(1)


Exploration = Callable[[Choice], np.ndarray]


def epsilon_greedy(choice: Choice) -> np.ndarray:
    """A random legal action with probability ε, and otherwise the best."""
    chance, pick = choice.rng.random((2, len(choice.observation)))
    return _or_greedy(chance < choice.epsilon, _legal_action_at(pick, choice), choice)


class EZGreedy:
    """ε-greedy that holds each random action for k steps, with P(k) ∝ 1/k² (Dabney et al. 2021).

    Single random steps mostly undo one another. A held action gets somewhere new.
    """

    def __init__(self, longest: Annotated[int, Field(ge=1, le=10**6)] = 16) -> None:
        weights = np.arange(1, longest + 1) ** -2.0
        self._cumulative = weights.cumsum()[:-1] / weights.sum()
        self._held = self._steps_left = np.zeros(1, np.int64)  # one for each environment, later

    def __call__(self, choice: Choice) -> np.ndarray:
        chance, pick, duration = choice.rng.random((3, len(choice.observation)))
        holds = self._steps_left > 0
        if choice.mask is not None:
            holds = holds & choice.mask[np.arange(len(pick)), self._held]
        starts = ~holds & (chance < choice.epsilon)
        self._held = np.where(starts, _legal_action_at(pick, choice), self._held)
        further_steps = self._cumulative.searchsorted(duration)
        self._steps_left = holds * (self._steps_left - 1) + starts * further_steps
        return _or_greedy(holds | starts, self._held, choice)

    def state_dict(self) -> dict[str, Any]:
        return {"held": self._held, "steps_left": self._steps_left}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._held, self._steps_left = state["held"], state["steps_left"]


def _legal_action_at(fractions: np.ndarray, choice: Choice) -> np.ndarray:
    if choice.mask is None:
        return (fractions * choice.actions).astype(np.int64)
    return _column_at(fractions, choice.mask)


def _or_greedy(explore: np.ndarray, random: np.ndarray, choice: Choice) -> np.ndarray:
    return random if all(explore.tolist()) else np.where(explore, random, choice.q.argmax(1))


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


EXPLORATIONS: dict[str, Callable[..., Any]] = {
    "epsilon_greedy": epsilon_greedy,
    "ez_greedy": EZGreedy,
    "boltzmann": boltzmann,
}
