"""An MDP under a fixed policy is a Markov chain with rewards. This file values such chains."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import spsolve

from tabular.mdp import MDP, Bools, Floats

Method = Literal["auto", "linear", "iterative"]

DIRECT_STATES = 1_500  # past this, the factors of a sparse solve can fill in and take minutes
MAX_SWEEPS = 100_000
MAX_HORIZON = 1e12


class NoValueError(ValueError):
    """The values asked for do not exist, or cannot be reached by iteration."""


def steps_from(sources: Bools, graph: sparse.csr_array) -> Floats:
    """The fewest steps from any of `sources` to each state; inf where there is no way."""
    if not sources.any():
        return np.full(len(sources), np.inf)
    graph = sparse.csr_array(graph)
    graph.indices, graph.indptr = sparse.safely_cast_index_arrays(graph, np.int32)
    return dijkstra(graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True)


def can_end(transitions: sparse.csr_array) -> Bools:
    """The rows whose step may end the episode."""
    return transitions.sum(axis=1) < 1 - 1e-12


def fixed_point(
    backup: Callable[[Floats], Floats],
    v: Floats,
    gamma: float,
    episodic: bool,
    tolerance: float,
    max_sweeps: int = MAX_SWEEPS,
) -> Floats:
    """Repeat V ← backup(V) until V is within `tolerance` of the limit.

    If a sweep changes every value by between `low` and `high`, all later sweeps together add
    between γ/(1 − γ) times those (MacQueen's bounds). The gap closes long before the changes
    themselves vanish. At γ = 1 there is no such bound, so V is swept until it stands still.
    """
    for _ in range(max_sweeps):
        previous, v = v, backup(v)
        change = v - previous
        low, high = change.min(), change.max()
        if episodic:  # the value after the end is one more value, and it never changes
            low, high = min(low, 0), max(high, 0)
        rounding = 8 * np.finfo(float).eps * abs(v).max()
        if gamma == 1:
            if high - low <= max(rounding, tolerance * 1e-4):
                return v
        elif high - low <= rounding or gamma * (high - low) <= 2 * (1 - gamma) * tolerance:
            return backup(v + gamma / (1 - gamma) * (low + high) / 2)
    raise NoValueError(
        f"The values have not settled after {max_sweeps:,} sweeps at gamma {gamma}: they are "
        "unbounded, or need a smaller gamma or a linear solve."
    )


class Chain(NamedTuple):
    """P [states, states] and the mean reward [states] under one policy."""

    transitions: sparse.csr_array
    rewards: Floats
    on_grid: bool  # a grid's factors stay sparse, so it is solved directly at any size

    @classmethod
    def of(cls, mdp: MDP, policy: Floats) -> Self:
        pairs = np.flatnonzero(policy)
        weights = sparse.csr_array(
            (policy.ravel()[pairs], (pairs // mdp.actions, pairs)), shape=(mdp.states, policy.size)
        )
        return cls(weights @ mdp.transitions, weights @ mdp.rewards.ravel(), mdp.grid is not None)

    def within(self, states: Bools) -> "Chain":
        """The chain in which leaving `states` ends the episode."""
        if states.all():
            return self
        return Chain(self.transitions[states][:, states], self.rewards[states], self.on_grid)

    def steps_to_end(self) -> Floats:
        """The fewest steps from each state to one where the episode may end."""
        return steps_from(can_end(self.transitions), self.transitions.T)

    def values(
        self,
        gamma: float,
        method: Method = "auto",
        tolerance: float = 1e-10,
        max_sweeps: int = MAX_SWEEPS,
    ) -> Floats:
        """Solve V = R + γ P V."""
        p, r, on_grid = self
        if gamma == 1 and (endless := np.isinf(self.steps_to_end())).any():
            raise NoValueError(
                f"From state {endless.argmax()} the policy never ends, so it has no value at "
                "gamma 1; use a gamma below 1."
            )
        if method == "linear" or (method == "auto" and (on_grid or len(r) <= DIRECT_STATES)):
            system = sparse.csc_array(sparse.eye_array(len(r)) - gamma * p)
            # With a reward of 1 a step, the value is the horizon, by which rounding is magnified.
            v, horizon = spsolve(system, np.column_stack([r, np.ones(len(r))])).reshape(-1, 2).T
            if not ((horizon > 0) & (horizon < MAX_HORIZON)).all():
                raise NoValueError(
                    f"The policy takes over {MAX_HORIZON:.0e} steps to end, which is too long to "
                    "value; use a smaller gamma."
                )
            return v.copy()
        if method not in ("auto", "iterative"):
            raise ValueError(f"method is {method!r}, but must be auto, linear or iterative.")
        episodic = bool(can_end(p).any())
        return fixed_point(
            lambda v: r + gamma * (p @ v), np.zeros(len(r)), gamma, episodic, tolerance, max_sweeps
        )
