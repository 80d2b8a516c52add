"""The update rules. Each takes the agent and one step, and serves every loop in `loops.py`.

A step's `gamma` is 0 at termination, so nothing is bootstrapped there. At a truncation it is not.
"""

from collections.abc import Callable

from tabular.agent import Agent, Step, alpha
from tabular.chance import random_below
from tabular.credit import mark, n_step_update, remember, update_all, update_eligible
from tabular.exploration import argmax, expectation, maximum, next_action
from tabular.jit import compiled
from tabular.settings import Settings

Rule = Callable[[Agent, Step], None]

# Prediction: V of a given policy.


@compiled
def mc_prediction(agent: Agent, step: Step) -> None:
    """V(s) ← V(s) + α [G − V(s)], once the episode is over."""
    s, _, r, s2, gamma, last = step
    if remember(agent, s, 0, r) or last:
        update_all(agent, gamma * agent.v[s2])


@compiled
def td(agent: Agent, step: Step) -> None:
    """TD(0): V(s) ← V(s) + α [r + γ V(s′) − V(s)]."""
    s, _, r, s2, gamma, _ = step
    v = agent.v
    v[s] += alpha(agent, s) * (r + gamma * v[s2] - v[s])


@compiled
def n_step_td(agent: Agent, step: Step) -> None:
    """The target is r₁ + γ r₂ + … + γⁿ⁻¹ rₙ + γⁿ V(sₙ)."""
    n_step_update(agent, step, 0, step.gamma * agent.v[step.s2])


@compiled
def td_lambda(agent: Agent, step: Step) -> None:
    """δ = r + γ V(s′) − V(s) updates every state in proportion to its trace."""
    s, _, r, s2, gamma, _ = step
    delta = r + gamma * agent.v[s2] - agent.v[s]
    mark(agent, s, 0)
    update_eligible(agent, delta, decay=gamma * agent.lam)


# Control: Q of a policy that improves as Q does.


@compiled
def mc_control(agent: Agent, step: Step) -> None:
    """Q(s, a) ← Q(s, a) + α [G − Q(s, a)], once the episode is over."""
    s, a, r, s2, gamma, last = step
    if remember(agent, s, a, r) or last:
        update_all(agent, gamma * expectation(agent, s2))


@compiled
def sarsa(agent: Agent, step: Step) -> None:
    """Q(s, a) ← Q(s, a) + α [r + γ Q(s′, a′) − Q(s, a)], where a′ is the action taken next."""
    s, a, r, s2, gamma, _ = step
    q, a2 = agent.q, next_action(agent, s2)
    q[s, a] += alpha(agent, s, a) * (r + gamma * q[s2, a2] - q[s, a])


@compiled
def expected_sarsa(agent: Agent, step: Step) -> None:
    """Q(s, a) ← Q(s, a) + α [r + γ Σ π(a′ | s′) Q(s′, a′) − Q(s, a)]."""
    s, a, r, s2, gamma, _ = step
    q = agent.q
    q[s, a] += alpha(agent, s, a) * (r + gamma * expectation(agent, s2) - q[s, a])


@compiled
def q_learning(agent: Agent, step: Step) -> None:
    """Q(s, a) ← Q(s, a) + α [r + γ max Q(s′, ·) − Q(s, a)]."""
    s, a, r, s2, gamma, _ = step
    q = agent.q
    q[s, a] += alpha(agent, s, a) * (r + gamma * maximum(agent, q, s2) - q[s, a])


@compiled
def n_step_sarsa(agent: Agent, step: Step) -> None:
    """The target is n rewards, then γⁿ Q(sₙ, aₙ)."""
    a2 = next_action(agent, step.s2)
    n_step_update(agent, step, step.a, step.gamma * agent.q[step.s2, a2])


@compiled
def n_step_expected_sarsa(agent: Agent, step: Step) -> None:
    """The target is n rewards, then γⁿ Σ π(a | sₙ) Q(sₙ, a)."""
    n_step_update(agent, step, step.a, step.gamma * expectation(agent, step.s2))


@compiled
def n_step_q_learning(agent: Agent, step: Step) -> None:
    """The target is n rewards, then γⁿ max Q(sₙ, ·).

    It is biased wherever one of the n − 1 actions in between may be exploratory: their rewards
    enter the target uncorrected.
    """
    n_step_update(agent, step, step.a, step.gamma * maximum(agent, agent.q, step.s2))


@compiled
def sarsa_lambda(agent: Agent, step: Step) -> None:
    """δ = r + γ Q(s′, a′) − Q(s, a) updates every pair in proportion to its trace."""
    s, a, r, s2, gamma, _ = step
    q, a2 = agent.q, next_action(agent, s2)
    delta = r + gamma * q[s2, a2] - q[s, a]
    mark(agent, s, a)
    update_eligible(agent, delta, decay=gamma * agent.lam)


@compiled
def q_lambda(agent: Agent, step: Step) -> None:
    """Watkins: δ = r + γ max Q(s′, ·) − Q(s, a), and an exploratory a′ cuts all traces."""
    s, a, r, s2, gamma, _ = step
    q, a2 = agent.q, next_action(agent, s2)
    best = maximum(agent, q, s2)
    delta = r + gamma * best - q[s, a]
    mark(agent, s, a)
    update_eligible(agent, delta, decay=gamma * agent.lam if q[s2, a2] == best else 0.0)


@compiled
def double_q(agent: Agent, step: Step) -> None:
    """Q₁(s, a) ← Q₁(s, a) + α [r + γ Q₂(s′, argmax Q₁(s′, ·)) − Q₁(s, a)].

    A coin says which table is Q₁. Actions are chosen by the mean of the two.
    """
    s, a, r, s2, gamma, _ = step
    coin = random_below(agent.stream, 2)
    q1, q2 = agent.twins[coin], agent.twins[1 - coin]
    q1[s, a] += alpha(agent, s, a, coin) * (r + gamma * q2[s2, argmax(agent, q1, s2)] - q1[s, a])
    agent.q[s, a] = (q1[s, a] + q2[s, a]) / 2


@compiled
def dyna_q(agent: Agent, step: Step) -> None:
    """Q-learning on the real step, and then on steps drawn from a model of those seen."""
    q_learning(agent, step)
    _add_to_model(agent, step)
    for _ in range(agent.planning_steps):
        q_learning(agent, _draw_from_model(agent))


@compiled
def _add_to_model(agent: Agent, step: Step) -> None:
    pair = step.s * agent.q.shape[1] + step.a
    if agent.tried[pair] == 0:
        agent.pairs[agent.now.known] = pair
        agent.now.known += 1
    outcome = agent.model[pair, agent.tried[pair] % agent.model.shape[1]]
    outcome.r, outcome.s2, outcome.gamma = step.r, step.s2, step.gamma
    agent.tried[pair] += 1


@compiled
def _draw_from_model(agent: Agent) -> Step:
    pair = agent.pairs[random_below(agent.stream, agent.now.known)]
    kept = min(agent.tried[pair], agent.model.shape[1])
    outcome = agent.model[pair, random_below(agent.stream, kept)]
    s, a = divmod(pair, agent.q.shape[1])
    return Step(s, a, outcome.r, outcome.s2, outcome.gamma, False)


def rule_for(settings: Settings) -> Rule:
    """An algorithm's rule is the function of its name in this file."""
    return globals()[("n_step_" if settings.n_step > 1 else "") + settings.algorithm]
