"""What Q(s, a) is moved towards.

A rule gets a batch and the two networks, as functions from observations to `Values`.
`batch.discount` is γ, or 0 at a terminal state. With n-step returns it is γⁿ, and `batch.reward`
is the discounted sum of the n rewards. No gradient flows through a rule.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from dqn.agent.values import Values
from dqn.batch import Batch, Observation
from dqn.settings import Agent

QFunction = Callable[[Observation], Values]
TargetRule = Callable[[Batch, QFunction, QFunction], Values]


def bellman(batch: Batch, q_online: QFunction, q_target: QFunction) -> Values:
    """r + γ max Q_target(s′, ·)  (Mnih et al. 2015)."""
    return batch.reward + batch.discount * q_target(batch.next_observation).max()


def double(batch: Batch, q_online: QFunction, q_target: QFunction) -> Values:
    """r + γ Q_target(s′, argmax Q_online(s′, ·))  (van Hasselt et al. 2016)."""
    best = q_online(batch.next_observation).argmax()
    return batch.reward + batch.discount * q_target(batch.next_observation).at(best)


def sarsa(batch: Batch, q_online: QFunction, q_target: QFunction) -> Values:
    """r + γ Q_target(s′, a′), with the a′ that was taken; after a time limit, the greedy one."""
    following = q_target(batch.next_observation)
    taken = torch.where(batch.next_action >= 0, batch.next_action, following.argmax())
    return batch.reward + batch.discount * following.at(taken)


def munchausen(
    batch: Batch,
    q_online: QFunction,
    q_target: QFunction,
    *,
    alpha: float,
    tau: float,
    clip: float,
    double: bool = False,
) -> Values:
    """r + α τ log π(a|s) + γ Σ π(a′|s′) (Q_target(s′, a′) − τ log π(a′|s′)).

    π is softmax(Q_target / τ) (Vieillard et al. 2020). With `double`, the online network
    gives π in s′.
    """
    log_policy = (q_target(batch.observation).q / tau).log_softmax(1)
    bonus = alpha * (tau * log_policy.gather(1, batch.action[:, None])[:, 0]).clamp(min=clip)
    following = q_target(batch.next_observation)
    chooser = q_online(batch.next_observation) if double else following
    next_policy = (chooser.q / tau).softmax(1)
    entropy = torch.special.entr(next_policy).sum(1)  # −π log π, and 0 for an illegal action
    return batch.reward + bonus + batch.discount * (following.under(next_policy) + tau * entropy)


def lambda_returns(
    reward: Tensor, discount: Tensor, next_value: Tensor, goes_on: Tensor, lam: float
) -> Tensor:
    """G = r + γ [(1 − λ) V(s′) + λ G′], where G′ is the next step's  (Peng and Williams 1996).

    All are `[steps, envs]`. After a rollout's last step, and where an episode does not go on, there
    is no G′, so G = r + γ V(s′): a time limit bootstraps, and a terminal state has a discount of 0.
    """
    trace = lam * goes_on
    returns = [next_value[-1]]
    for t in reversed(range(len(reward))):
        following = torch.lerp(next_value[t], returns[-1], trace[t])  # (1 − λ) V(s′) + λ G′
        returns.append(torch.addcmul(reward[t], discount[t], following))  # r + γ × that
    return torch.stack(returns[:0:-1])


def in_units_of(
    unit: Tensor, rule: TargetRule, batch: Batch, q_online: QFunction, q_target: QFunction
) -> Values:
    """Apply a rule whose constants are amounts of reward, as Munchausen's τ is."""
    batch = batch._replace(reward=batch.reward / unit)
    return rule(batch, lambda s: q_online(s) / unit, lambda s: q_target(s) / unit) * unit


def choose_target(settings: Agent) -> TargetRule:
    if settings.munchausen:
        return partial(
            munchausen,
            alpha=settings.munchausen_alpha,
            tau=settings.munchausen_tau,
            clip=settings.munchausen_clip,
            double=settings.double,
        )
    if settings.double:
        return double
    # A Monte Carlo return is an n-step return that reaches the episode's end, where the discount
    # is 0. Only where a time limit cuts it short does the Bellman term remain.
    return sarsa if settings.target == "sarsa" else bellman
