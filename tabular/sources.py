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
from tabular.loops import Episodes, Loops, World
from tabular.mdp import MDP
from tabular.spaces import StateIndexer
from tabular.truth import reachable

MAX_REPLAY = 100_000  # the longest episode in progress that a checkpoint can restore


class Simulation:
    """Steps drawn from an MDP without leaving compiled code."""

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

    def __init__(self, env: gymnasium.Env, seed: int) -> None:
        space = env.action_space
        if not isinstance(space, gymnasium.spaces.Discrete):
            raise ValueError(f"A table needs Discrete actions, but these are {space}.")
        self.actions, self._first_action = int(space.n), int(space.start)
        self._env, self._index = env, StateIndexer(env.observation_space, self.actions)
        self.choices = np.full(self._index.size, self.actions)
        self._first_seed = int(new_stream(seed, purpose=1)[0])
        self._history: list[int] = []
        self._calls: tuple[Callable[..., int], Callable[..., None]] | None = None

    def reset(self, episode: int) -> int:
        """Begin the episode of this number, and give its first state."""
        self._history = []
        observation, _ = self._env.reset(seed=(self._first_seed + int(episode)) % 2**31)
        return self._index(observation)

    def step(self, action: int) -> tuple[float, int, bool, bool]:
        """The reward, the next state, and whether the episode terminated or was truncated."""
        if len(self._history) < MAX_REPLAY:
            self._history.append(action)
        observation, reward, terminated, truncated, _ = self._env.step(action + self._first_action)
        return float(reward), self._index(observation), bool(terminated), bool(truncated)

    def run(self, agent: Agent, loop: Loops, steps: int, log: Episodes) -> int:
        """Take `steps` steps, or fewer if `log` fills, and count the episodes logged."""
        if self._calls is None:
            observed = (agent, 0, 0.0, 0, False, False, log, 0)
            self._calls = specialised(loops.act, agent), specialised(loop.observe, *observed)
        (act, observe), now, episodes = self._calls, agent.now, 0
        between_episodes = now.state == NONE
        for _ in range(steps):
            if between_episodes:
                now["state"] = self.reset(now["episodes"])
            a = act(agent)
            r, s2, terminated, truncated = self.step(a)
            if not math.isfinite(r):
                raise FloatingPointError(f"The reward at step {now.steps + 1:,} is {r}.")
            observe(agent, a, r, s2, terminated, truncated, log, episodes)
            between_episodes = terminated or truncated
            episodes += between_episodes
            if episodes == len(log.steps):
                break
        return episodes

    def state_dict(self) -> dict[str, Any]:
        return {"env.actions": np.array(self._history, np.int64)}

    def load_state_dict(self, state: dict[str, Any], agent: Agent) -> bool:
        """Replay the episode in progress, and say whether that led to where the agent is."""
        now, actions = agent.now, state["env.actions"].tolist()
        if now.state == NONE:
            self._history = actions
            return True
        if len(actions) != now.length:
            return False
        s, score = self.reset(now.episodes), 0.0
        for action in actions:
            r, s, terminated, truncated = self.step(action)
            score += r
            if terminated or truncated:
                return False
        return bool(s == now.state and score == now.score)
