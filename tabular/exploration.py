"""Choosing actions. Greedy and random behaviour are ε-greedy with ε at 0 and at 1."""

import math

from tabular.agent import NONE, Agent
from tabular.chance import random, random_below, random_choice
from tabular.jit import compiled
from tabular.mdp import Floats


@compiled
def scheduled(agent: Agent) -> float:
    """The present ε, or the present temperature."""
    start, end, steps = agent.schedule
    if agent.now.steps >= steps:
        return end
    return start + (end - start) * agent.now.steps / steps


@compiled
def maximum(agent: Agent, q: Floats, s: int) -> float:
    """max Q(s, ·)."""
    best = q[s, 0]
    for a in range(1, agent.choices[s]):
        best = max(best, q[s, a])
    return best


@compiled
def _ties(agent: Agent, q: Floats, s: int, best: float) -> int:
    ties = 0
    for a in range(agent.choices[s]):
        ties += q[s, a] == best
    return ties


@compiled
def argmax(agent: Agent, q: Floats, s: int) -> int:
    """argmax Q(s, ·), with ties broken at random."""
    best = maximum(agent, q, s)
    ties = _ties(agent, q, s, best)
    skip = random_below(agent.stream, ties) if ties > 1 else 0
    for a in range(agent.choices[s]):
        if q[s, a] == best:
            if skip == 0:
                return a
            skip -= 1
    return 0  # only if Q holds NaN, which the learner reports


@compiled
def _weigh_actions(agent: Agent, s: int) -> None:
    """Put π(· | s), the probabilities with which a control method acts, in `agent.chances`."""
    q, pi, n = agent.q, agent.chances, agent.choices[s]
    best = maximum(agent, q, s)
    if agent.boltzmann:
        temperature, total = scheduled(agent), 0.0
        for a in range(n):
            pi[a] = math.exp((q[s, a] - best) / temperature)  # less the best: no overflow
            total += pi[a]
        for a in range(n):
            pi[a] /= total
    else:
        epsilon, ties = scheduled(agent), _ties(agent, q, s, best)
        for a in range(n):
            pi[a] = epsilon / n + (1 - epsilon) * (q[s, a] == best) / ties


@compiled
def expectation(agent: Agent, s: int) -> float:
    """Σ π(a | s) Q(s, a)."""
    _weigh_actions(agent, s)
    total = 0.0
    for a in range(agent.choices[s]):
        total += agent.chances[a] * agent.q[s, a]
    return total


@compiled
def next_action(agent: Agent, s: int) -> int:
    """Draw an action for s and commit to it: it is the very one that will be executed."""
    if len(agent.policy):
        a = random_choice(agent.stream, agent.policy[s])
    elif agent.boltzmann:
        _weigh_actions(agent, s)
        a = random_choice(agent.stream, agent.chances[: agent.choices[s]])
    elif random(agent.stream) < scheduled(agent):
        a = random_below(agent.stream, agent.choices[s])
    else:
        a = argmax(agent, agent.q, s)
    agent.now.action = a
    return a


@compiled
def act(agent: Agent) -> int:
    """The action to execute in the present state."""
    now = agent.now
    if agent.exploring_starts and now.length == 0:
        return random_below(agent.stream, agent.choices[now.state])
    return next_action(agent, now.state) if now.action == NONE else now.action
