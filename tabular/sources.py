"""Where a learner's steps come from: a model that is simulated, or a Gymnasium environment."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from tabular import loops
from tabular.agent import NONE, Agent
from tabular.chance import new_stream
from tabular.jit import specialised
from tabular.legal import LegalActions
from tabular.loops import Episodes, Loops, World
from tabular.masks import MaskError, MaskReader, MaskSetting, find_mask, wants_mask
from tabular.mdp import MDP, Bools, Floats
from tabular.spaces import StateIndexer
from tabular.truth import reachable

MAX_REPLAY = 100_000  # the longest episode in progress that a checkpoint can restore


def _number(reward: Any) -> float:
    """An array of one number is taken too."""
    return float(reward.item() if isinstance(reward, np.ndarray) else reward)


class Simulation:
    """Steps drawn from an MDP without leaving compiled code."""

    masked, legal = False, None

    def __init__(self, mdp: MDP, seed: int, exploring_starts: bool) -> None:
        self.choices, self.actions = mdp.choices, mdp.actions
        start = reachable(mdp).astype(np.float64) if exploring_starts else mdp.start
        self._world = World(
            mdp.actions,
            mdp.offsets,
            mdp.probability,
            mdp.next_state,
            mdp.reward,
            mdp.terminated,
            mdp.noise,
            start.cumsum(),
            int(mdp.time_limit or 0),
            new_stream(seed, purpose=1),
        )

    def run(self, agent: Agent, loop: Loops, steps: int, log: Episodes) -> int:
        """Take `steps` steps, or fewer if `log` fills, and count the episodes logged."""
        return loop.simulate(agent, self._world, steps, log)

    def state_dict(self) -> dict[str, Any]:
        return {"world.stream": self._world.stream.copy()}

    def load_state_dict(self, state: dict[str, Any], agent: Agent) -> bool:
        self._world.stream[:] = state["world.stream"]
        return True


class Interaction:
    """Steps taken in a Gymnasium environment.

    Every episode has a seed of its own, so the actions of the one in progress restore it.
    """

    def __init__(self, env: gymnasium.Env, seed: int, action_mask: MaskSetting) -> None:
        space = env.action_space
        if not isinstance(space, gymnasium.spaces.Discrete):
            raise ValueError(f"A table needs Discrete actions, but these are {space}.")
        self.actions, self._first_action = int(space.n), int(space.start)
        self._env, self._setting = env, action_mask
        # Only a reset shows whether `info` holds a mask. Waiting for the first episode's spares
        # the environment an extra one, which it may count.
        self._may_have_mask = wants_mask(env, action_mask)
        self._index = StateIndexer(env.observation_space, self.actions, self._may_have_mask)
        self._read_mask: MaskReader | None = None
        self.legal: LegalActions | None = None
        self.mask: Bools = np.ones(self.actions, np.bool_)  # of the present state
        self.choices = np.full(self._index.size, self.actions)
        self._first_seed = int(new_stream(seed, purpose=1)[0])
        self._history: list[int] = []
        self._calls: tuple[Callable[..., int], Callable[..., None]] | None = None
        if action_mask is True:
            self.reset(0)  # refuses at once if there is none

    @property
    def masked(self) -> bool:
        if self._may_have_mask and self.legal is None:
            self.reset(0)
        return self.legal is not None

    def reset(self, episode: int) -> int:
        """Begin the episode of this number, and give its first state."""
        self._history = []
        observation, info = self._env.reset(seed=(self._first_seed + int(episode)) % 2**31)
        if self._may_have_mask and self.legal is None:
            self._read_mask = find_mask(self._env, observation, info, self._setting)
            self._may_have_mask = self._read_mask is not None
            self.legal = LegalActions(self.choices, self.actions) if self._read_mask else None
        if self._read_mask is not None:
            self.mask = self._read_mask(self._env, observation, info)
        return self._index(observation)

    def step(self, action: int) -> tuple[float, int, bool, bool]:
        """The reward, the next state, and whether the episode terminated or was truncated."""
        if len(self._history) < MAX_REPLAY:
            self._history.append(action)
        observation, reward, terminated, truncated, info = self._env.step(
            action + self._first_action
        )
        if self._read_mask is not None:
            self.mask = self._read_mask(self._env, observation, info, terminated)
        return _number(reward), self._index(observation), bool(terminated), bool(truncated)

    def run(self, agent: Agent, loop: Loops, steps: int, log: Episodes) -> int:
        """Take `steps` steps, or fewer if `log` fills, and count the episodes logged."""
        now, episodes, between_episodes = agent.now, 0, False
        if now.state == NONE:
            self._begin_episode(agent)
        legal = self.legal
        if legal is not None:
            agent = agent._replace(options=legal.options)
        if self._calls is None:
            observed = (agent, 0, 0.0, 0, False, False, log, 0)
            self._calls = specialised(loops.act, agent), specialised(loop.observe, *observed)
        act, observe = self._calls
        for _ in range(steps):
            if between_episodes:
                self._begin_episode(agent)
            a = act(agent)
            r, s2, terminated, truncated = self.step(a)
            if not math.isfinite(r):
                raise FloatingPointError(f"The reward at step {now.steps + 1:,} is {r}.")
            if legal is not None and not terminated:  # its row may be that of a live state too
                self._note_mask(legal, agent, s2)
            observe(agent, a, r, s2, terminated, truncated, log, episodes)
            between_episodes = terminated or truncated
            episodes += between_episodes
            if episodes == len(log.steps):
                break
        return episodes

    def _begin_episode(self, agent: Agent) -> None:
        agent.now["state"] = s = self.reset(agent.now["episodes"])
        if self.legal is not None:
            self._note_mask(self.legal, agent, s)

    def _note_mask(self, legal: LegalActions, agent: Agent, s: int) -> None:
        legal.note(s, self.mask)
        if len(agent.policy):
            self.legal_chances(agent.policy, s)

    def legal_chances(self, policy: Floats, s: int) -> Floats:
        """A policy's probabilities in the present state s, with 0 for the illegal actions."""
        chances = policy[s] * self.mask
        if not chances.any():
            raise MaskError(f"The policy takes only illegal actions in state {s}.")
        return chances

    def state_dict(self) -> dict[str, Any]:
        masks = {} if self.legal is None else self.legal.state_dict()
        return {"env.actions": np.array(self._history, np.int64), **masks}

    def load_state_dict(self, state: dict[str, Any], agent: Agent) -> bool:
        """Replay the episode in progress, and say whether that led to where the agent is."""
        now, actions = agent.now, state["env.actions"].tolist()
        if self.legal is not None:
            self.legal.load_state_dict(state)
        if now.state == NONE:
            self._history = actions
            return True
        if len(actions) != now.length:
            return False
        s, score = self.reset(now.episodes), 0.0
        for action in actions:
            if not self.mask[action]:  # the replay has gone astray
                return False
            r, s, terminated, truncated = self.step(action)
            score += r
            if terminated or truncated:
                return False
        same_mask = self.legal is None or np.array_equal(self.mask, self.legal.latest[s])
        return bool(s == now.state and score == now.score and same_mask)
