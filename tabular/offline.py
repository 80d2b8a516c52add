"""Learning from a samples file: estimate a model and solve it, or stream the file past a rule."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tabular.agent import new_agent
from tabular.envs import MDPEnv, model_of
from tabular.learner import find_policy
from tabular.loops import loops_for
from tabular.masks import MaskSetting
from tabular.mdp import MDP, Floats, Ints, Outcome
from tabular.policies import uniform
from tabular.rules import rule_for
from tabular.samples import COLUMNS, Samples
from tabular.settings import PREDICTION, Settings
from tabular.solvers import evaluate_policy, value_iteration
from tabular.sources import Interaction

_STREAMABLE = (*PREDICTION, "q_learning")  # the others choose actions, which a file cannot follow


@dataclass(frozen=True)
class OfflineValues:
    """What a file says. A state or pair that it never shows has the value NaN."""

    v: Floats  # [states]
    q: Floats | None  # [states, actions]; None after streamed prediction, which learns V alone
    unseen: list[tuple[Any, Any]]  # the (state, action) labels of the pairs without a sample


def collect(
    env: gymnasium.Env | MDP,
    path: str | Path,
    steps: int,
    policy: str | Path | ArrayLike = "uniform",
    seed: int = 0,
    gamma: float = Settings.gamma,
    action_mask: MaskSetting = "auto",
) -> None:
    """Write `steps` samples of a policy to a CSV file. `gamma` only defines `optimal`."""
    mdp = env if isinstance(env, MDP) else model_of(env)
    source = Interaction(MDPEnv(env) if isinstance(env, MDP) else env, seed, action_mask)
    available = mdp.available if mdp else np.ones((len(source.choices), source.actions), bool)
    chances = find_policy(policy, available, mdp, gamma)
    rng = np.random.default_rng(seed)
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        episode, s = 0, source.reset(0)
        cumulative = chances.cumsum(1)  # as in `rng.choice`, whose checks take longer than a step
        for _ in range(int(steps)):
            row = source.legal_chances(chances, s).cumsum() if source.legal else cumulative[s]
            a = int(row.searchsorted(rng.random() * row[-1], "right"))
            r, s2, terminated, truncated = source.step(a)
            writer.writerow([s, a, r, s2, int(terminated), int(truncated)])
            episode += terminated or truncated
            s = source.reset(episode) if terminated or truncated else s2


def _report(samples: Samples, counts: Ints, v: Floats, q: Floats | None) -> OfflineValues:
    unseen = [(samples.states[s], samples.actions[a]) for s, a in np.argwhere(counts == 0).tolist()]
    v = np.where(counts.any(axis=1), v, np.nan)
    return OfflineValues(v, None if q is None else np.where(counts > 0, q, np.nan), unseen)


@dataclass(frozen=True)
class Estimate:
    """The model that makes a file most likely: `mdp.transitions` is P̂ and `mdp.rewards` is R̂.

    An MDP needs outcomes for every pair. In this one an unseen pair repeats an action that was
    seen in its state, so it never raises a maximum, and a state that was never left is terminal.
    """

    samples: Samples
    mdp: MDP
    counts: Ints  # [states, actions]

    def solve(self, gamma: float) -> OfflineValues:
        """The optimal values among the actions seen. Streamed Q-learning tends to these."""
        values = value_iteration(self.mdp, gamma)
        return _report(self.samples, self.counts, values.v, values.q)

    def evaluate(self, gamma: float) -> OfflineValues:
        """The values of acting as often as the file does. Streamed TD(0) tends to these."""
        totals = self.counts.sum(axis=1, keepdims=True)
        policy = np.where(totals > 0, self.counts / totals.clip(1), uniform(self.mdp.available))
        values = evaluate_policy(self.mdp, policy, gamma)
        return _report(self.samples, self.counts, values.v, values.q)


def estimate(file: str | Path | Samples) -> Estimate:
    """P̂(s′ | s, a) = N(s, a, s′) / N(s, a), with the mean of the rewards seen."""
    samples = file if isinstance(file, Samples) else Samples(file)
    # A transition is counted under one number, its place in an array of this shape.
    transitions = (*samples.shape, samples.shape[0], 2)
    times: Counter[int] = Counter()
    paid: defaultdict[int, float] = defaultdict(float)
    counts, starts = np.zeros(samples.shape, np.int64), np.zeros(samples.shape[0])
    fresh = True
    for s, a, r, s2, terminated, truncated in _blocks(samples):
        keys = np.ravel_multi_index((s, a, s2, terminated), transitions).tolist()
        times.update(keys)
        for key, reward in zip(keys, r.tolist(), strict=True):
            paid[key] += reward
        np.add.at(counts, (s, a), 1)
        ended = terminated | truncated
        np.add.at(starts, s[np.append(fresh, ended[:-1])], 1)
        fresh = ended[-1]

    seen = defaultdict(list)
    unravelled = np.unravel_index(list(times), transitions)
    for (key, n), *transition in zip(times.items(), *unravelled, strict=True):
        state, action, next_state, ends = map(int, transition)
        chance = n / counts[state, action]
        seen[state, action].append((chance, next_state, paid[key] / n, bool(ends)))
    stand_in = counts.argmax(axis=1)
    outcomes = (
        Outcome(s, a, *outcome)
        for s, a in np.ndindex(samples.shape)
        for outcome in seen.get((s, a)) or seen.get((s, stand_in[s])) or [(1.0, s, 0.0, True)]
    )
    mdp = MDP.from_outcomes(samples.shape, outcomes, start=starts / starts.sum())
    return Estimate(samples, mdp, counts)


def _blocks(samples: Samples) -> Iterator[list[NDArray[Any]]]:
    """Columns of samples, marked as truncated wherever the next row does not carry on from them."""
    for block, following in pairwise(chain(samples.blocks(), [None])):
        assert block is not None
        s, _, _, s2, _, truncated = block
        truncated |= s2 != np.append(s[1:], following[0][0] if following else -1)
        yield block


def stream(file: str | Path | Samples, settings: Settings, passes: int = 1) -> OfflineValues:
    """Feed a file to a prediction method or to Q-learning, `passes` times over.

    Memory does not grow with the file. Prediction values the behaviour that wrote it.
    """
    if settings.algorithm not in _STREAMABLE:
        raise ValueError(
            f"algorithm is {settings.algorithm!r}, but a file can only be streamed through "
            f"{', '.join(_STREAMABLE)}."
        )
    if passes < 1:
        raise ValueError(f"passes is {passes}, but must be at least 1.")
    samples = file if isinstance(file, Samples) else Samples(file)
    states, actions = samples.shape
    counts = np.zeros(samples.shape, np.int64)
    for s, a, *_ in samples.blocks():
        np.add.at(counts, (s, a), 1)

    agent = new_agent(settings, np.full(states, actions), actions, None, seed=0)
    if not settings.predicts:
        agent.q[counts == 0] = -np.inf  # never the maximum, as in the estimated model
    agent.q[~counts.any(axis=1)] = 0
    replay = loops_for(rule_for(settings)).replay
    for _ in range(int(passes)):
        for columns in _blocks(samples):
            replay(agent, *columns)
    v = agent.q.max(axis=1)
    if not np.isfinite(v).all():
        raise FloatingPointError("The values are no longer finite; try a smaller lr or lam.")
    return _report(samples, counts, v, None if settings.predicts else agent.q)
