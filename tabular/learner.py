"""A learner: one algorithm on one problem."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tabular.agent import MEMORIES, new_agent
from tabular.envs import model_of
from tabular.exploration import scheduled
from tabular.loops import Episodes, empty_log, end_episode, loops_for
from tabular.masks import MaskError, MaskSetting, check_setting
from tabular.mdp import MDP, Bools, Floats
from tabular.policies import as_policy, greedy, saved_policy, uniform
from tabular.rules import Rule, rule_for
from tabular.settings import Settings
from tabular.solvers import q_from_v
from tabular.sources import Interaction, Simulation
from tabular.truth import PolicyTruth, Truth

_BLOCK = 2**16  # steps between returns to Python, which checks the values and sees Ctrl-C


def find_policy(
    policy: str | Path | ArrayLike, available: Bools, mdp: MDP | None, gamma: float
) -> Floats:
    """The probabilities [states, actions] that `uniform`, `optimal`, a path or a table means."""
    if not isinstance(policy, str | Path):
        table = policy
    elif policy == "uniform":
        table = uniform(available)
    elif policy != "optimal":
        table = saved_policy(policy)
    elif mdp is None:
        raise ValueError("The optimal policy is unknown, because this environment has no model.")
    else:
        table = Truth(mdp, gamma).optimum.greedy()
    return as_policy(table, (available.shape[0], available.shape[1]))


class Learner:
    """Learns from an MDP or a Gymnasium environment, by the algorithm that `settings` names.

    Where a model is the whole truth, all of the loop is compiled and the environment is never
    stepped. `rule` puts an update rule of your own in place of the algorithm's. `action_mask`
    says whether to obey the environment's mask, as in `tabular.masks.find_mask`.
    """

    def __init__(
        self,
        env: gymnasium.Env | MDP,
        settings: Settings,
        seed: int = 0,
        rule: Rule | None = None,
        action_mask: MaskSetting = "auto",
    ) -> None:
        if seed < 0:
            raise ValueError(f"seed is {seed}, but must be at least 0.")
        check_setting(action_mask)
        self.settings = settings
        self.mdp: MDP | None = None  # a model holds no masks
        if action_mask is not True:
            self.mdp = env if isinstance(env, MDP) else model_of(env)
        self._source: Simulation | Interaction
        if self.mdp is not None:
            self._source = Simulation(self.mdp, seed, settings.exploring_starts)
        elif isinstance(env, MDP):
            raise MaskError("action_mask is true, but an MDP has no mask.")
        else:
            self._source = Interaction(env, seed, action_mask)
        choices, actions = self._source.choices, self._source.actions
        self._available = np.arange(actions) < choices[:, None]
        policy = None
        if settings.predicts:
            policy = find_policy(settings.policy, self._available, self.mdp, settings.gamma)
        self._agent = new_agent(settings, choices, actions, policy, seed)
        if self.mdp is not None:
            self._agent.q[self.mdp.terminal] = 0
        self._loops = loops_for(rule or rule_for(settings))

    def run(self, steps: int, episodes: int | None = None) -> Episodes:
        """Take exactly `steps` more steps, unless `episodes` episodes finish first.

        How the steps are split over calls makes no difference to any result.
        """
        for name, count in [("steps", steps), ("episodes", episodes or 0)]:
            if not (count >= 0 and float(count).is_integer()):
                raise ValueError(f"{name} is {count}, but must be a whole number from 0 up.")
        end, wanted = self.steps + int(steps), int(steps if episodes is None else episodes)
        logs = [empty_log(0)]
        while self.steps < end and wanted > 0:
            block = min(end - self.steps, _BLOCK)
            log = empty_log(min(block, wanted))
            finished = self._source.run(self._agent, self._loops, block, log)
            if not np.isfinite(self._agent.q).all():
                raise FloatingPointError(
                    f"The values are no longer finite at step {self.steps:,}; "
                    "try a smaller lr, lam or gamma."
                )
            logs.append(Episodes._make(column[:finished].copy() for column in log))
            wanted -= finished
        return Episodes._make(np.concatenate(columns) for columns in zip(*logs, strict=True))

    @property
    def steps(self) -> int:
        return int(self._agent.now["steps"])

    @property
    def masked(self) -> bool:
        """Whether masks are obeyed. Before the first step, finding out may take a reset."""
        return self._source.masked

    @property
    def epsilon(self) -> float:
        """The present chance of a random action; 0 for prediction and for Boltzmann."""
        if self.settings.predicts or self._agent.boltzmann:
            return 0.0
        return float(scheduled(self._agent))

    @property
    def q(self) -> Floats:
        """A copy of Q, [states, actions].

        Prediction learns V alone. Its Q looks one step ahead with the model, and where there is
        none it is V for every action. With masks, an action that has been illegal at every visit
        to a state has the value −inf there.
        """
        agent, legal = self._agent, self._source.legal
        if legal is not None:
            return np.where(legal.possible, agent.q, -np.inf)
        if not self.settings.predicts:  # an action that repeats another has that one's value
            own = np.arange(self._source.actions) % agent.choices[:, None]
            return np.take_along_axis(agent.q, own, axis=1)
        if self.mdp is None:
            return agent.q.repeat(self._source.actions, axis=1)
        return q_from_v(self.mdp, agent.v, self.settings.gamma)

    @property
    def v(self) -> Floats:
        """A copy of V, [states]. For control it is max Q(s, ·)."""
        return self._agent.v.copy() if self.settings.predicts else self.q.max(axis=1)

    def policy(self) -> Floats:
        """[states, actions]: the greedy policy, or for prediction the one being evaluated."""
        if not self.settings.predicts:
            return greedy(np.where(self._available, self.q, -np.inf))
        if self._source.legal is None:
            return self._agent.policy.copy()
        chances = self._agent.policy * self._source.legal.possible
        return chances / chances.sum(axis=1, keepdims=True)

    def truth(self) -> dict[str, float]:
        """The figures of `Truth.compare` or `PolicyTruth.compare`; empty without a model."""
        if self._truth is None:
            return {}
        return self._truth.compare(self.v if self.settings.predicts else self.q)

    @cached_property
    def _truth(self) -> Truth | PolicyTruth | None:
        if self.mdp is None:
            return None
        if self.settings.predicts:
            return PolicyTruth(self.mdp, self._agent.policy, self.settings.gamma)
        return Truth(self.mdp, self.settings.gamma)

    def _arrays(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """Views of the agent's memory, with an array of records taken field by field."""
        for name in (*MEMORIES, "policy"):
            array = getattr(self._agent, name)
            if array.size and array.dtype.names:
                yield from ((f"{name}.{field}", array[field]) for field in array.dtype.names)
            elif array.size:
                yield name, array

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that continuing needs, as plain arrays and numbers under flat keys."""
        now = self._agent.now
        return {
            "algorithm": self.settings.algorithm,
            **{name: array.copy() for name, array in self._arrays()},
            **{f"now.{field}": now[field].item() for field in now.dtype.names},
            **self._source.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Continue from a state of a learner with the same problem, settings and seed.

        Returns False if the environment could not be brought back to where it was. All that
        was learnt is kept, and a new episode begins.
        """
        if self.masked and state.get("now.steps") == 0:  # saved before any mask was seen
            state = self._source.state_dict() | state
        self._check(state)
        agent = self._agent
        for name, array in self._arrays():
            array[...] = state[name]
        for field in agent.now.dtype.names:
            agent.now[field] = state[f"now.{field}"]
        restored = self._source.load_state_dict(state, agent)
        if not restored:
            end_episode(agent)
        self.__dict__.pop("_truth", None)  # the policy came with the state
        return restored

    def _check(self, state: dict[str, Any]) -> None:
        """Refuse a state of another learner, and any index that compiled code must not follow."""
        agent, own = self._agent, self.state_dict()
        if ("mask.latest" in state) != self.masked:
            raise MaskError(f"The saved state needs a learner with action_mask={not self.masked}.")
        states, columns = agent.q.shape
        ranges = {
            "now.state": (-1, states - 1),
            "now.action": (-1, self._source.actions - 1),
            "now.waiting": (0, len(agent.window) - 1),
            "now.eligible": (0, len(agent.traces)),
            "now.known": (0, len(agent.pairs)),
            "pairs": (0, agent.q.size - 1),
            "tried": (0, np.inf),
            **dict.fromkeys(["window.s", "traces.s", "model.s2"], (0, states - 1)),
            **dict.fromkeys(["window.a", "traces.a"], (0, columns - 1)),
        }
        for key, value in own.items():
            fits = key in state and (
                key == "env.actions" or np.shape(state[key]) == np.shape(value)
            )
            if fits and key in ranges:
                fits = ranges[key][0] <= np.min(state[key]) <= np.max(state[key]) <= ranges[key][1]
            if fits and key == "mask.latest":
                fits = np.any(state[key], axis=1).all()
            if not fits or (key == "algorithm" and state[key] != value):
                raise ValueError(f"The saved {key} does not fit this problem and these settings.")
