"""How far a learner is from the exact answer. Nothing that a learner believes makes this raise."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tabular.chains import DIRECT_STATES, Chain, NoValueError, steps_from
from tabular.mdp import MDP, Bools, Floats
from tabular.policies import as_policy, greedy, uniform
from tabular.settings import check_gamma
from tabular.solvers import Values, policy_iteration, value_iteration

# Measuring must not hold up training, so a large model gets a looser aim and a budget.
_TOLERANCE = 1e-7
_MAX_SWEEPS = 20_000


def _visited(mdp: MDP, chain: Chain) -> Bools:
    """The states that an episode can act in. No learner ever hears of the others."""
    return np.isfinite(steps_from(mdp.start > 0, chain.transitions))


def reachable(mdp: MDP) -> Bools:
    """[states]: where some policy can get to act, from the start."""
    return _visited(mdp, Chain.of(mdp, uniform(mdp.available)))


def _visited_values(mdp: MDP, policy: Floats, gamma: float) -> tuple[Bools, Floats]:
    """The states that a policy visits, and V, which is left at 0 in all others."""
    chain = Chain.of(mdp, policy)
    paying = visited = _visited(mdp, chain)
    if gamma == 1:  # wandering for ever with no reward in reach is worth 0, though it never ends
        paying = visited & np.isfinite(steps_from(chain.rewards != 0, chain.transitions.T))
    v = np.zeros(mdp.states)
    if paying.any():
        v[paying] = chain.within(paying).values(gamma, "auto", _TOLERANCE, _MAX_SWEEPS)
    return visited, v


def _distance(name: str, errors: Floats) -> dict[str, float]:
    largest = float(abs(errors).max())
    # Scaled first, because the errors of a diverging learner overflow when squared.
    rmse = largest * float(np.sqrt(np.mean((errors / largest) ** 2))) if largest else 0.0
    return {f"{name}_rmse": rmse, f"{name}_max_error": largest}


def _table(values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    table = np.asarray(values, np.float64)
    if table.shape != shape:
        raise ValueError(f"The values have shape {table.shape}, but the model's is {shape}.")
    return table


class Truth:
    """The optimal values of a model, as a yardstick for control."""

    def __init__(self, mdp: MDP, gamma: float) -> None:
        check_gamma(gamma)
        self.mdp, self.gamma = mdp, gamma
        self._optimum: Values | NoValueError
        try:
            if mdp.states <= DIRECT_STATES:
                self._optimum = policy_iteration(mdp, gamma)
            else:
                self._optimum = value_iteration(mdp, gamma, _TOLERANCE, _MAX_SWEEPS)
        except NoValueError as error:
            self._optimum = error

    @property
    def optimum(self) -> Values:
        """V* and Q*. A ValueError says why if there are none."""
        if isinstance(self._optimum, NoValueError):
            raise self._optimum
        return self._optimum

    @property
    def q(self) -> Floats:
        """Q*, [states, actions]."""
        return self.optimum.q

    @cached_property
    def _pairs(self) -> Bools:
        return reachable(self.mdp)[:, None] & self.mdp.available

    def compare(self, q: ArrayLike) -> dict[str, float]:
        """Measure a table [states, actions]. A figure with no finite value is left out.

        q_rmse, q_max_error: the distance from Q* over the reachable states.
        greedy_value: the true value, from the start, of acting greedily with random ties.
        optimal_value: the best such value.
        """
        table = _table(q, self.mdp.shape)
        if isinstance(self._optimum, NoValueError):
            return {}
        figures = {"optimal_value": float(self.mdp.start @ self.optimum.v)}
        if not np.isfinite(table).all():
            return figures
        figures |= _distance("q", (table - self.q)[self._pairs])
        try:
            _, v = _visited_values(self.mdp, greedy(table), self.gamma)
        except NoValueError:
            return figures
        return figures | {"greedy_value": float(self.mdp.start @ v)}


class PolicyTruth:
    """The values of one policy, as a yardstick for prediction."""

    def __init__(self, mdp: MDP, policy: ArrayLike, gamma: float) -> None:
        check_gamma(gamma)
        self.mdp = mdp
        self._exact: tuple[Bools, Floats] | None
        try:
            self._exact = _visited_values(mdp, as_policy(policy, mdp.shape), gamma)
        except NoValueError:
            self._exact = None

    def compare(self, v: ArrayLike) -> dict[str, float]:
        """Measure a table [states]. A figure with no finite value is left out.

        v_rmse, v_max_error: the distance from V over the states that the policy visits.
        policy_value: the policy's true value from the start.
        """
        table = _table(v, (self.mdp.states,))
        if self._exact is None:
            return {}
        visited, exact = self._exact
        figures = {"policy_value": float(self.mdp.start @ exact)}
        if np.isfinite(table).all():
            figures |= _distance("v", (table - exact)[visited])
        return figures
