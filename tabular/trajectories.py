"""A value from its definition: the mean return over every trajectory that can happen."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tabular.mdp import MDP
from tabular.policies import as_policy
from tabular.settings import check_gamma

MAX_STEPS = 2_000_000  # in all trajectories together; their number grows exponentially


class Trajectory(NamedTuple):
    probability: float
    states: tuple[int, ...]  # one more than there are actions
    actions: tuple[int, ...] = ()
    rewards: tuple[float, ...] = ()
    terminated: bool = False


def trajectories(mdp: MDP, policy: ArrayLike, state: int, horizon: int) -> Iterator[Trajectory]:
    """Every trajectory from `state` that terminates or lasts `horizon` steps."""
    pi = as_policy(policy, mdp.shape)
    if not 0 <= state < mdp.states or horizon < 0:
        raise ValueError(f"state must be from 0 to {mdp.states - 1}, and horizon at least 0.")
    unfinished, steps = [Trajectory(1.0, (state,))], 0
    while unfinished:
        path = unfinished.pop()
        steps += len(path.actions)
        if steps > MAX_STEPS:
            raise ValueError(f"A horizon of {horizon} has too many trajectories to list.")
        if path.terminated or len(path.actions) >= horizon:
            yield path
            continue
        s = path.states[-1]
        for a in np.flatnonzero(pi[s]).tolist():
            outcomes = mdp.outcomes(s, a)
            unfinished += [
                Trajectory(
                    float(path.probability * pi[s, a] * mdp.probability[i]),
                    (*path.states, int(mdp.next_state[i])),
                    (*path.actions, a),
                    (*path.rewards, float(mdp.reward[i])),
                    bool(mdp.terminated[i]),
                )
                for i in range(outcomes.start, outcomes.stop)
            ]


def expected_return(mdp: MDP, policy: ArrayLike, state: int, horizon: int, gamma: float) -> float:
    """V(s) = Σ_τ P(τ) G(τ), over the trajectories τ of at most `horizon` steps."""
    check_gamma(gamma)
    return sum(
        path.probability * sum(gamma**k * reward for k, reward in enumerate(path.rewards))
        for path in trajectories(mdp, policy, state, horizon)
    )
