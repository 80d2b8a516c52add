"""A finite Markov decision process, stored as a sparse list of outcomes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from tabular.probabilities import sum_to_one
from tabular.spaces import check_table_size

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


class Outcome(NamedTuple):
    """One thing that can follow a state and an action."""

    state: int
    action: int
    probability: float
    next_state: int
    reward: float
    terminated: bool = False


@dataclass(frozen=True)
class Grid:
    """How to draw a problem whose state is row × width + column."""

    rows: tuple[str, ...]
    moves: tuple[tuple[int, int], ...]  # each action's (down, right)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])


class MDP:
    """A validated finite MDP. Build one with `from_arrays`, `from_table` or `from_outcomes`.

    The outcomes of state s and action a are entries `offsets[i]:offsets[i + 1]`, where
    i = s × actions + a, of `probability`, `next_state`, `reward` and `terminated`.

    Options, which every builder passes on:
        start: a state, or a probability for each state.
        time_limit: steps after which an episode is truncated. Values ignore it.
        choices: [states] how many actions each state really has. Any further action must
            repeat one of these; learners leave such actions alone.
        noise: [states] standard deviation of Gaussian noise on the reward for leaving a state.
        grid: how to draw it.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        offsets: ArrayLike,
        probability: ArrayLike,
        next_state: ArrayLike,
        reward: ArrayLike,
        terminated: ArrayLike,
        *,
        start: ArrayLike = 0,
        time_limit: int | None = None,
        choices: ArrayLike | None = None,
        noise: ArrayLike = 0.0,
        grid: Grid | None = None,
    ) -> None:
        self.shape = self.states, self.actions = int(shape[0]), int(shape[1])
        self.offsets: Ints = np.ascontiguousarray(offsets, np.int64)
        self.probability: Floats = np.array(probability, np.float64)
        self.next_state: Ints = np.ascontiguousarray(next_state, np.int64)
        self.reward: Floats = np.ascontiguousarray(reward, np.float64)
        self.terminated: Bools = np.ascontiguousarray(terminated, np.bool_)
        self.start = _start_distribution(start, self.states)
        self.time_limit = time_limit
        self.choices: Ints = np.full(self.states, self.actions if choices is None else choices)
        self.noise: Floats = np.full(self.states, noise, np.float64)
        self.grid = grid
        self._validate()

    def _validate(self) -> None:
        """Check everything that the compiled loop, which has no bounds checks, relies on."""
        counts = np.diff(self.offsets)
        columns = self.probability, self.next_state, self.reward, self.terminated
        fits = counts.size == self.states * self.actions > 0 and self.offsets[0] == 0
        if not fits or any(column.shape != (self.offsets[-1],) for column in columns):
            raise ValueError(f"The outcome arrays do not describe an MDP of shape {self.shape}.")
        self._refuse(np.flatnonzero(counts <= 0), "has no outcome")
        for bad, fault in [
            (~(self.probability >= 0), "has a probability that is negative or not a number"),
            (~np.isfinite(self.reward), "has a reward that is not finite"),
            (
                (self.next_state < 0) | (self.next_state >= self.states),
                f"leads to a state outside 0 to {self.states - 1}",
            ),
        ]:
            self._refuse(np.searchsorted(self.offsets, np.flatnonzero(bad), "right") - 1, fault)
        totals = np.add.reduceat(self.probability, self.offsets[:-1])
        if (wrong := np.flatnonzero(~sum_to_one(self.probability, self.offsets[:-1]))).size:
            self._refuse(wrong, f"has probabilities that sum to {totals[wrong[0]]:g}, not 1")
        self.probability /= np.repeat(totals, counts)
        if (
            self.choices.dtype.kind != "i"
            or not ((self.choices >= 1) & (self.choices <= self.actions)).all()
        ):
            raise ValueError(f"choices must be whole numbers from 1 to {self.actions}.")
        if not (np.isfinite(self.noise) & (self.noise >= 0)).all():
            raise ValueError("noise must be finite and at least 0.")
        if self.time_limit is not None and self.time_limit < 1:
            raise ValueError(f"time_limit is {self.time_limit}, but must be at least 1.")

    def _refuse(self, pairs: NDArray[np.intp], fault: str) -> None:
        if pairs.size:
            state, action = divmod(int(pairs[0]), self.actions)
            raise ValueError(f"Action {action} in state {state} {fault}.")

    @classmethod
    def from_outcomes(
        cls, shape: tuple[int, int], outcomes: Iterable[Sequence[float]] | Floats, **options: Any
    ) -> Self:
        """From rows of (state, action, probability, next state, reward, terminated)."""
        check_table_size(*shape)
        rows = np.array(outcomes if isinstance(outcomes, np.ndarray) else [*outcomes], np.float64)
        if rows.ndim != 2 or rows.shape[1] != len(Outcome._fields):
            raise ValueError(f"Each outcome must hold {', '.join(Outcome._fields)}.")
        indices = rows[:, [0, 1, 3]]
        if (indices % 1 != 0).any() or (rows[:, :2] < 0).any() or (rows[:, :2] >= shape).any():
            raise ValueError(f"States and actions must be whole numbers within the shape {shape}.")
        rows = rows[rows[:, 2] != 0]
        pair = rows[:, 0] * shape[1] + rows[:, 1]
        order = np.argsort(pair, kind="stable")
        offsets = np.searchsorted(pair[order], np.arange(shape[0] * shape[1] + 1))
        return cls(shape, offsets, *rows[order, 2:].T, **options)

    @classmethod
    def from_arrays(
        cls,
        transitions: ArrayLike,
        rewards: ArrayLike,
        terminal: Sequence[int] = (),
        **options: Any,
    ) -> Self:
        """From P[state, action, next state], and R[state, action] or R[state, action, next state].

        Entering a `terminal` state ends the episode. So does entering a state that only ever
        leads to itself for no reward, which is the usual way to write one.
        """
        p, r = np.array(transitions, np.float64), np.array(rewards, np.float64)
        if p.ndim != 3 or p.shape[0] != p.shape[2]:
            raise ValueError(f"transitions has shape {p.shape}, not [states, actions, states].")
        if r.shape not in (p.shape, p.shape[:2]):
            raise ValueError(f"rewards has shape {r.shape}, not {p.shape[:2]} or {p.shape}.")
        states = np.arange(len(p))
        if np.asarray(terminal).dtype == bool or not np.isin(terminal, states).all():
            raise ValueError(f"terminal must list states from 0 to {len(p) - 1}.")
        if r.ndim == 2:
            r = np.repeat(r[:, :, None], len(p), axis=2)
        for state in terminal:
            p[state], r[state] = states == state, 0
        ends = ((p[states, :, states] == 1) & (r[states, :, states] == 0)).all(axis=1)
        s, a, s2 = np.nonzero(p)
        rows = np.column_stack([s, a, p[s, a, s2], s2, r[s, a, s2], ends[s2]])
        return cls.from_outcomes((p.shape[0], p.shape[1]), rows, **options)

    @classmethod
    def from_table(cls, table: Mapping[int, Any] | Sequence[Any], **options: Any) -> Self:
        """From toy-text's `P[state][action] = [(probability, next state, reward, terminated)]`."""
        try:
            shape = len(table), max(len(table[s]) for s in range(len(table)))
            rows = [Outcome(s, a, *row) for s, a in np.ndindex(shape) for row in table[s][a]]
        except (LookupError, TypeError, ValueError):
            raise ValueError(
                "A table must list (probability, next state, reward, terminated) for every "
                "state and action, each numbered from 0."
            ) from None
        return cls.from_outcomes(shape, rows, **options)

    def outcomes(self, state: int, action: int) -> slice:
        """Where the outcomes of one state and action lie in the outcome arrays."""
        pair = state * self.actions + action
        return slice(self.offsets[pair], self.offsets[pair + 1])

    @cached_property
    def transitions(self) -> sparse.csr_array:
        """P as [states × actions, states]. A row falls short of 1 by its chance of ending."""
        matrix = sparse.csr_array(
            (self.probability * ~self.terminated, self.next_state.copy(), self.offsets.copy()),
            shape=(self.states * self.actions, self.states),
        )
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def rewards(self) -> Floats:
        """The mean reward R, [states, actions]."""
        means = np.add.reduceat(self.probability * self.reward, self.offsets[:-1])
        return means.reshape(self.shape)

    @cached_property
    def available(self) -> Bools:
        """[states, actions]: False for the actions that only repeat another."""
        return np.arange(self.actions) < self.choices[:, None]

    @cached_property
    def terminal(self) -> Bools:
        """[states]: True where whatever is done ends the episode on the spot, for no reward."""
        first = self.offsets[:: self.actions]
        stays = self.next_state == np.repeat(np.arange(self.states), np.diff(first))
        return np.logical_and.reduceat(stays & self.terminated & (self.reward == 0), first[:-1])

    def __repr__(self) -> str:
        return f"MDP({self.states} states, {self.actions} actions, {len(self.reward)} outcomes)"


def _start_distribution(start: ArrayLike, states: int) -> Floats:
    given = np.asarray(start, np.float64)
    chances = (np.arange(states) == given).astype(np.float64) if given.ndim == 0 else given
    if chances.shape != (states,) or not (chances >= 0).all() or not sum_to_one(chances, [0])[0]:
        raise ValueError(
            f"start must be a state from 0 to {states - 1}, or {states} probabilities with sum 1."
        )
    return chances / chances.sum()
