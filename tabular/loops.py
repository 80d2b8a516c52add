"""The compiled loops that feed steps to a rule: from a model, from Gymnasium or from a file."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from tabular import exploration
from tabular.agent import NONE, Agent, Step
from tabular.chance import Stream, random, random_choice, random_normal
from tabular.jit import compiled, entry_point
from tabular.mdp import Bools, Floats, Ints
from tabular.rules import Rule


class Episodes(NamedTuple):
    """Finished episodes, in order; each array is [episodes]."""

    steps: Ints  # the learner's step count when the episode ended
    returns: Floats  # undiscounted
    lengths: Ints


class World(NamedTuple):
    """An MDP as plain arrays, with its own random stream."""

    actions: int
    offsets: Ints
    probability: Floats
    next_state: Ints
    reward: Floats
    terminated: Bools
    noise: Floats
    starts: Floats  # cumulative probabilities
    time_limit: int  # 0 for none
    stream: Stream


@compiled
def _draw_start(world: World) -> int:
    """Bisect the cumulative probabilities: there can be a million start states."""
    u = random(world.stream) * world.starts[-1]
    low, high = 0, len(world.starts) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if world.starts[middle] <= u else (low, middle)
    return low


@compiled
def _draw_outcome(world: World, s: int, a: int) -> tuple[float, int, bool]:
    first, end = world.offsets[s * world.actions + a], world.offsets[s * world.actions + a + 1]
    i = first + random_choice(world.stream, world.probability[first:end])
    r = world.reward[i]
    if world.noise[s] > 0:
        r += world.noise[s] * random_normal(world.stream)
    return r, world.next_state[i], world.terminated[i]


@compiled
def _begin(agent: Agent, a: int, r: float, s2: int, terminated: bool, truncated: bool) -> Step:
    """Move the agent on to s′, and describe the step for its rule."""
    now = agent.now
    step = Step(now.state, a, r, s2, 0.0 if terminated else agent.gamma, terminated or truncated)
    now.state, now.action = s2, NONE
    now.steps += 1
    now.length += 1
    now.score += r
    return step


@compiled
def end_episode(agent: Agent) -> None:
    """Clear the traces, the window and all else that must not reach the next episode."""
    now = agent.now
    now.state = now.action = NONE
    now.length = now.waiting = now.eligible = 0
    now.score = 0.0
    now.episodes += 1


@compiled
def _log_episode(agent: Agent, log: Episodes, row: int) -> None:
    now = agent.now
    log.steps[row], log.returns[row], log.lengths[row] = now.steps, now.score, now.length
    end_episode(agent)


class Loops(NamedTuple):
    simulate: Callable[[Agent, World, int, Episodes], int]
    observe: Callable[[Agent, int, float, int, bool, bool, Episodes, int], None]
    replay: Callable[[Agent, Ints, Ints, Floats, Ints, Bools, Bools], None]


@cache
def loops_for(rule: Rule) -> Loops:
    """The three loops with one rule built in. Each is compiled when it is first called."""

    def simulate(agent: Agent, world: World, steps: int, log: Episodes) -> int:
        """Learn from a model for `steps` steps or until `log` is full; count the episodes."""
        now, episodes = agent.now, 0
        for _ in range(steps):
            if now.state == NONE:
                now.state = _draw_start(world)
            a = exploration.act(agent)
            r, s2, terminated = _draw_outcome(world, now.state, a)
            step = _begin(agent, a, r, s2, terminated, now.length + 1 == world.time_limit)
            rule(agent, step)
            if step.last:
                _log_episode(agent, log, episodes)
                episodes += 1
                if episodes == len(log.steps):
                    break
        return episodes

    def observe(
        agent: Agent,
        a: int,
        r: float,
        s2: int,
        terminated: bool,
        truncated: bool,
        log: Episodes,
        row: int,
    ) -> None:
        """Learn from one step that Python took in an environment."""
        step = _begin(agent, a, r, s2, terminated, truncated)
        rule(agent, step)
        if step.last:
            _log_episode(agent, log, row)

    def replay(
        agent: Agent, s: Ints, a: Ints, r: Floats, s2: Ints, terminated: Bools, truncated: Bools
    ) -> None:
        """Learn from recorded steps."""
        for t in range(len(s)):
            agent.now.state = s[t]
            step = _begin(agent, a[t], r[t], s2[t], terminated[t], truncated[t])
            rule(agent, step)
            if step.last:
                end_episode(agent)

    return Loops(entry_point(simulate, rule), entry_point(observe, rule), entry_point(replay, rule))


@entry_point
def act(agent: Agent) -> int:
    """The agent's next action, for Python to take in an environment."""
    return exploration.act(agent)


def empty_log(episodes: int) -> Episodes:
    return Episodes(np.empty(episodes, np.int64), np.empty(episodes), np.empty(episodes, np.int64))
