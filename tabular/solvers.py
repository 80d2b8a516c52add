"""Exact values from a model: dynamic programming and the linear programme.

At γ = 1, "optimal" means the best of the policies that end.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tabular.chains import MAX_SWEEPS, Chain, Method, NoValueError, can_end, fixed_point
from tabular.mdp import MDP, Floats
from tabular.policies import as_policy, greedy, uniform
from tabular.settings import check_gamma

TIE = 1e-9  # exact values this close differ by rounding alone


@dataclass(frozen=True)
class Values:
    """V [states] and Q [states, actions] of one policy."""

    v: Floats
    q: Floats

    @property
    def advantage(self) -> Floats:
        """A(s, a) = Q(s, a) − V(s)."""
        return self.q - self.v[:, None]

    def greedy(self) -> Floats:
        """The policy that is greedy in Q, with ties shared evenly; [states, actions]."""
        return greedy(self.q, TIE)


def q_from_v(mdp: MDP, v: ArrayLike, gamma: float) -> Floats:
    """Look one step ahead: Q(s, a) = R(s, a) + γ Σ P(s′ | s, a) V(s′)."""
    return mdp.rewards + gamma * (mdp.transitions @ np.asarray(v)).reshape(mdp.shape)


def policy_from_v(mdp: MDP, v: ArrayLike, gamma: float) -> Floats:
    """The greedy policy of V. Unlike that of Q, it takes a model to find."""
    return greedy(q_from_v(mdp, v, gamma), TIE)


def bellman_backup(mdp: MDP, q: Floats, gamma: float) -> Floats:
    """Q(s, a) ← R(s, a) + γ Σ P(s′ | s, a) max Q(s′, ·). Q* is its fixed point."""
    return q_from_v(mdp, _best(q), gamma)


def _best(q: Floats) -> Floats:
    return reduce(np.maximum, q.T)  # several times faster than max(axis=1) on short rows


def _values(mdp: MDP, v: Floats, gamma: float) -> Values:
    return Values(v, q_from_v(mdp, v, gamma))


def evaluate_policy(
    mdp: MDP, policy: ArrayLike, gamma: float, method: Method = "auto", tolerance: float = 1e-10
) -> Values:
    """The values of a policy, by a linear solve or by iteration; `auto` goes by size."""
    check_gamma(gamma)
    chain = Chain.of(mdp, as_policy(policy, mdp.shape))
    return _values(mdp, chain.values(gamma, method, tolerance), gamma)


def _policy_that_ends(mdp: MDP) -> Floats:
    """In each state, the actions that may bring the end a step closer."""
    steps = Chain.of(mdp, uniform(mdp.available)).steps_to_end()
    if np.isinf(steps).any():
        raise NoValueError(
            f"From state {steps.argmax()} no policy ever ends, so there are no values at gamma 1; "
            "use a gamma below 1."
        )
    after = np.where(mdp.terminated, -1, steps[mdp.next_state])
    after[mdp.probability == 0] = np.inf
    return greedy(-np.minimum.reduceat(after, mdp.offsets[:-1]).reshape(mdp.shape))


_UNBOUNDED = "A loop pays for ever, so the optimal values are unbounded at gamma 1."


def value_iteration(
    mdp: MDP, gamma: float, tolerance: float = 1e-10, max_sweeps: int = MAX_SWEEPS
) -> Values:
    """Repeat V(s) ← max_a [R(s, a) + γ Σ P(s′ | s, a) V(s′)] until within `tolerance` of V*."""
    check_gamma(gamma)
    v = np.zeros(mdp.states)
    if gamma == 1:  # start from below, so that idling for ever cannot look best
        v = Chain.of(mdp, _policy_that_ends(mdp)).values(gamma, max_sweeps=max_sweeps)
    episodic = bool(can_end(mdp.transitions).any())
    v = fixed_point(
        lambda v: _best(q_from_v(mdp, v, gamma)), v, gamma, episodic, tolerance, max_sweeps
    )
    return _values(mdp, v, gamma)


def policy_iteration(mdp: MDP, gamma: float) -> Values:
    """Evaluate the policy, make it greedy, and repeat until no state gains."""
    check_gamma(gamma)
    policy = _policy_that_ends(mdp) if gamma == 1 else uniform(mdp.available)
    values = evaluate_policy(mdp, policy, gamma, tolerance=1e-13)
    # Only a real gain changes an action: swapping between equals might never stop.
    while (gains := _best(values.advantage) > 1e-12 * max(1, abs(values.v).max())).any():
        policy[gains] = greedy(values.q[gains])
        if gamma == 1 and np.isinf(Chain.of(mdp, policy).steps_to_end()).any():
            raise NoValueError(_UNBOUNDED)
        previous, values = values, evaluate_policy(mdp, policy, gamma, tolerance=1e-13)
        if values.v.sum() <= previous.v.sum():  # the gain was rounding after all
            break
    return values


def linear_programme(mdp: MDP, gamma: float) -> Values:
    """Minimise Σ V(s) subject to V(s) ≥ R(s, a) + γ Σ P(s′ | s, a) V(s′) for all s and a."""
    from scipy.optimize import linprog  # slow to import, and no training run needs it

    check_gamma(gamma)
    if gamma == 1:
        _policy_that_ends(mdp)  # names a state that has none
    own_state = sparse.kron(sparse.eye_array(mdp.states), np.ones((mdp.actions, 1)))
    result = linprog(
        c=np.ones(mdp.states),
        A_ub=gamma * mdp.transitions - own_state,
        b_ub=-mdp.rewards.ravel(),
        bounds=(None, None),
        method="highs-ipm",  # ten times the simplex's speed on 2,000 random states
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not result.success:
        infeasible = result.status == 2 and gamma == 1
        raise NoValueError(_UNBOUNDED if infeasible else f"The solver failed: {result.message}")
    return _values(mdp, result.x, gamma)
