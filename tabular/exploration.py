"""Choosing actions. Greedy and random behaviour are ε-greedy with ε at 0 and at 1."""

import math

from tabular.agent import NONE, Agent
from tabular.chance import random, random_below, random_choice
from tabular.jit import compiled
from tabular.mdp import Floats, Ints


@compiled
def scheduled(agent: Agent) -> float:
    """The present ε, or the present temperature."""
    start, end, steps = agent.schedule
    if agent.now.steps >= steps:
        return end
    return start + (end - start) * agent.now.steps / steps


@compiled
def option(options: Ints | None, s: int, i: int) -> int:
    """The i-th legal action of s. Without masks it is i, and Numba compiles the test away."""
    if options is None:
        return i
    return options[s, i]


@compiled
def maximum(agent: Agent, q: Floats, s: int) -> float:
    """max Q(s, ·), over the legal actions."""
    best = q[s, option(agent.options, s, 0)]
    for i in range(1, agent.choices[s]):
        best = max(best, q[s, option(agent.options, s, i)])
    return best


@compiled
def _ties(agent: Agent, q: Floats, s: int, best: float) -> int:
    ties = 0
    for i in range(agent.choices[s]):
        ties += q[s, option(agent.options, s, i)] == best
    return ties


@compiled
def argmax(agent: Agent, q: Floats, s: int) -> int:
    """argmax Q(s, ·), with ties broken at random."""
    best = maximum(agent, q, s)
    ties = _ties(agent, q, s, best)
    skip = random_below(agent.stream, ties) if ties > 1 else 0
    for i in range(agent.choices[s]):
        a = option(agent.options, s, i)
        if q[s, a] == best:
            if skip == 0:
                return a
            skip -= 1
    return option(agent.options, s, 0)  # only if Q holds NaN, which the learner reports


@compiled
def _weigh_actions(agent: Agent, s: int) -> None:
    """Put π(· | s), the probabilities with which a control method acts, in `agent.chances`."""
    q, pi, n = agent.q, agent.chances, agent.choices[s]
    best = maximum(agent, q, s)
    if agent.boltzmann:
        temperature, total = scheduled(agent), 0.0
        for i in range(n):
            a = option(agent.options, s, i)
            pi[i] = math.exp((q[s, a] - best) / temperature)  # less the best: no overflow
            total += pi[i]
        for i in range(n):
            pi[i] /= total
    else:
        epsilon, ties = scheduled(agent), _ties(agent, q, s, best)
        for i in range(n):
            a = option(agent.options, s, i)
            pi[i] = epsilon / n + (1 - epsilon) * (q[s, a] == best) / ties


@compiled
def expectation(agent: Agent, s: int) -> float:
    """Σ π(a | s) Q(s, a)."""
    _weigh_actions(agent, s)
    total = 0.0
    for i in range(agent.choices[s]):
        total += agent.chances[i] * agent.q[s, option(agent.options, s, i)]
    return total


@compiled
def _random_action(agent: Agent, s: int) -> int:
    return option(agent.options, s, random_below(agent.stream, agent.choices[s]))


@compiled
def _follow_policy(agent: Agent, options: Ints | None, s: int) -> int:
    """Draw from the policy that is being evaluated, scaled up to the legal actions."""
    if options is None:
        return random_choice(agent.stream, agent.policy[s])
    pi, total = agent.chances[: agent.choices[s]], 0.0
    for i in range(len(pi)):
        total += agent.policy[s, options[s, i]]
    for i in range(len(pi)):
        pi[i] = agent.policy[s, options[s, i]] / total
    return options[s, random_choice(agent.stream, pi)]


@compiled
def next_action(agent: Agent, s: int) -> int:
    """Draw an action for s and commit to it: it is the very one that will be executed."""
    if len(agent.policy):
        a = _follow_policy(agent, agent.options, s)
    elif agent.boltzmann:
        _weigh_actions(agent, s)
        a = option(agent.options, s, random_choice(agent.stream, agent.chances[: agent.choices[s]]))
    elif random(agent.stream) < scheduled(agent):
        a = _random_action(agent, s)
    else:
        a = argmax(agent, agent.q, s)
    agent.now.action = a
    return a


@compiled
def act(agent: Agent) -> int:
    """The action to execute in the present state."""
    now = agent.now
    if agent.exploring_starts and now.length == 0:
        return _random_action(agent, now.state)
    return next_action(agent, now.state) if now.action == NONE else now.action
