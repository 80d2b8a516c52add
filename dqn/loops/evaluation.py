"""Scoring a policy on environments of its own. Nothing here touches the training state."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dqn.agent.exploration import epsilon_greedy
from dqn.envs.vector import Step, VectorEnv

QValues = Callable[[np.ndarray], np.ndarray]  # encoded observations → [batch, actions]
Choose = Callable[[np.ndarray, np.random.Generator], np.ndarray]


class Outcome(NamedTuple):
    score: float  # raw, of the whole game
    length: int
    capped: bool  # ended by `max_steps`
    predicted: float  # mean of Q(sₜ, aₜ) over the episode
    obtained: float  # mean of the discounted return from sₜ, on Q's reward scale


@dataclass
class _Trace:
    """One episode so far, in constant memory."""

    score: float = 0.0
    length: int = 0
    predicted: float = 0.0
    obtained: float = 0.0
    reach: float = 0.0  # Σ γᵏ over the earlier steps whose return the next reward is part of


@dataclass
class Evaluator:
    """Plays a fixed share of the episodes in each environment, so short ones are not favoured."""

    q_values: QValues
    gamma: float
    clip_rewards: bool
    epsilon: float
    max_steps: int
    choose: Choose | None = None  # a policy other than the greedy one
    each_step: Callable[[], None] = field(default=lambda: None)

    def play(self, envs: VectorEnv, episodes: int, rng: np.random.Generator) -> list[Outcome]:
        shares = np.bincount(np.arange(episodes) % envs.count, minlength=envs.count)
        outcomes: list[list[Outcome]] = [[] for _ in shares]
        traces = [_Trace() for _ in shares]
        envs.reset()
        while len(playing := shares.nonzero()[0]):
            self.each_step()
            actions = np.zeros(envs.count, np.int64)
            actions[playing], predicted = self._act(envs.observation[playing], rng)
            envs.send(actions)
            step, _ = envs.recv()
            for env, q in zip(playing.tolist(), predicted.tolist(), strict=True):
                if outcome := self._follow(traces[env], q, step, env):
                    outcomes[env].append(outcome)
                    traces[env] = _Trace()
                    shares[env] -= 1
                    if shares[env] and not step.ended[env]:
                        envs.abandon(np.array([env]))
        return [outcome for played in outcomes for outcome in played]

    def _act(self, observation: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        q = self.q_values(observation)
        chosen = q.argmax(1) if self.choose is None else self.choose(observation, rng)
        actions = epsilon_greedy(lambda: chosen, len(q), q.shape[1], self.epsilon, rng)
        return actions, q[np.arange(len(q)), actions]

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
        return Outcome(trace.score, trace.length, bool(capped), *means)
