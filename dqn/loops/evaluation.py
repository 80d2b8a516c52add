"""Playing a policy on environments of its own, for an evaluation or a film."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dqn.agent.exploration import Choice, Exploration, QValues, epsilon_greedy
from dqn.envs.info import SUCCESS
from dqn.envs.vector import IDLE, Step, VectorEnv


class Outcome(NamedTuple):
    score: float  # raw, of the whole game
    length: int
    capped: bool  # ended by `max_steps`
    predicted: float  # mean of Q(sₜ, aₜ) over the episode
    obtained: float  # mean of the discounted return from sₜ, on Q's reward scale
    success: bool | None = None  # what the last step's `info["is_success"]` said


class Moment(NamedTuple):
    """What the policy is about to do, in the first environment that is still playing."""

    step: int
    score: float
    q: np.ndarray  # [actions]
    action: int | None  # None once the episode is over


@dataclass
class _Trace:
    """One episode so far, in constant memory."""

    score: float = 0.0
    length: int = 0
    predicted: float = 0.0
    obtained: float = 0.0
    reach: float = 0.0  # Σ γᵏ over the earlier steps whose return the next reward is part of


@dataclass
class Rollout:
    """Plays a fixed share of the episodes in each environment, so short ones are not favoured."""

    q_values: QValues
    gamma: float
    clip_rewards: bool
    epsilon: float
    max_steps: int
    rule: Exploration = epsilon_greedy
    outcomes: list[Outcome] = field(default_factory=list)  # once `play` has ended

    def play(self, envs: VectorEnv, episodes: int, rng: np.random.Generator) -> Iterator[Moment]:
        """Pauses before each step. The environments must have been reset."""
        shares = np.bincount(np.arange(episodes) % envs.count, minlength=envs.count)
        outcomes: list[list[Outcome]] = [[] for _ in shares]
        traces = [_Trace() for _ in shares]
        while len(playing := shares.nonzero()[0]):
            seen, first = envs.observation[playing], traces[playing[0]]
            mask = envs.layout.mask_of(seen)
            choice = Choice(seen, envs.layout.actions, 0, self.epsilon, rng, self.q_values, mask)
            actions = np.full(envs.count, IDLE)
            actions[playing] = chosen = self.rule(choice)
            yield Moment(first.length, first.score, choice.q[0], int(chosen[0]))
            envs.send(actions)
            step, _ = envs.recv()
            step.check_finite("in an evaluation")
            predicted = choice.q[np.arange(len(playing)), chosen]
            for env, q in zip(playing.tolist(), predicted.tolist(), strict=True):
                if outcome := self._follow(traces[env], q, step, env):
                    outcomes[env].append(outcome)
                    traces[env] = _Trace()
                    shares[env] -= 1
                    if shares[env] and not step.ended[env]:
                        envs.abandon(np.array([env]))
        self.outcomes = [outcome for played in outcomes for outcome in played]

    def _follow(self, trace: _Trace, q: float, step: Step, env: int) -> Outcome | None:
        """Add a step to the trace, and give the outcome if that was its last."""
        reward = float(step.reward[env])
        trace.score += reward
        trace.length += 1
        trace.predicted += q
        trace.reach += 1
        trace.obtained += trace.reach * (max(-1, min(reward, 1)) if self.clip_rewards else reward)
        trace.reach *= 0 if step.terminal[env] else self.gamma
        capped = trace.length >= self.max_steps and not (step.ended[env] and step.terminal[env])
        if not (step.ended[env] or capped):
            return None
        if trace.reach:  # what a time limit hides is taken from Q, as in learning
            last = step.final if step.ended[env] else step.observation
            trace.obtained += trace.reach * float(self.q_values(last[env : env + 1]).max())
        means = trace.predicted / trace.length, trace.obtained / trace.length
        success = dict(step.infos).get(env, {}).get(SUCCESS)
        said = None if success is None else bool(success)
        return Outcome(trace.score, trace.length, bool(capped), *means, said)
