"""A trained policy: acting with it, scoring it, and its file."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space

from dqn.agent.exploration import Choice, QValues, draw, epsilon_greedy
from dqn.config.user_code import UserCode
from dqn.config.validation import protocol
from dqn.envs import spaces
from dqn.envs.vector import VectorEnv
from dqn.errors import BadInput
from dqn.files import read_tree
from dqn.loops.evaluation import Outcome, Rollout
from dqn.randomness import aside
from dqn.settings import Config
from dqn.training.environments import encoder_for, make_envs

POLICY_FILE = "policy.safetensors"
EVALUATION_STREAM = 2  # training's random streams are 0 and 1
MOST_EVALUATION_ENVS = 10


class Policy:
    """Deterministic: no noise, fixed quantiles, float32, and the first of equally good actions."""

    def __init__(
        self,
        config: Config,
        observation_space: Space,
        action_space: Space,
        encoded_q: QValues,
        probabilities: np.ndarray | None = None,  # the policy that a prediction run evaluated
    ) -> None:
        self.config, self.encoded_q, self._probabilities = config, encoded_q, probabilities
        self.observation_space = observation_space
        self.action_space = spaces.discrete_actions(action_space)
        self._layout, self.encode = encoder_for(config, observation_space, int(self.action_space.n))

    def act(self, observation: Any) -> int:
        """The greedy action for one observation, as the environment gives it."""
        return int(self.q_values([observation])[0].argmax()) + int(self.action_space.start)

    def q_values(self, observations: Iterable[Any]) -> np.ndarray:
        """`[batch, actions]`, for an array or a list of observations."""
        if isinstance(observations, Mapping):  # as a vector environment batches Dict observations
            columns = zip(*observations.values(), strict=True)
            observations = [dict(zip(observations, row, strict=True)) for row in columns]
        expected = self.observation_space.shape
        try:
            rows = list(observations)
            batch = np.empty((len(rows), *self._layout.shape), self._layout.dtype)
            for index, observation in enumerate(rows):
                if expected is not None and np.shape(observation) != expected:
                    raise ValueError(f"one has the shape {np.shape(observation)}, not {expected}")
                batch[index] = self.encode(observation)
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise BadInput(f"The observations do not fit this policy: {error}") from None
        return self.encoded_q(batch) if rows else np.zeros((0, self._layout.actions), np.float32)

    def evaluate(
        self,
        code: UserCode,
        threads: int,
        each_step: Callable[[], None] = lambda: None,
        seed: int | None = None,
    ) -> list[Outcome]:
        """Play the configuration's evaluation. It depends on `seed`, by default the run's."""
        config, settings = self.config, self.config.eval
        seed = config.seed if seed is None else seed
        env_seed, acting_seed = np.random.SeedSequence(seed, spawn_key=[EVALUATION_STREAM]).spawn(2)
        rollout = self.rollout(settings.max_steps)
        count = min(settings.episodes, MOST_EVALUATION_ENVS)
        with (
            aside(int(env_seed.generate_state(1)[0])),
            closing(make_envs(config, code, count, env_seed, threads)) as envs,
        ):
            self.check_fits(envs)
            envs.reset()
            for _ in rollout.play(envs, settings.episodes, np.random.default_rng(acting_seed)):
                each_step()
        return rollout.outcomes

    def rollout(self, max_steps: int) -> Rollout:
        config = self.config
        clips = not config.is_tabular and config.agent.clip_rewards
        rule = epsilon_greedy if self._probabilities is None else self._follow_probabilities
        gamma, epsilon = config.agent.gamma, config.eval.epsilon
        return Rollout(self.encoded_q, gamma, clips, epsilon, max_steps, rule)

    def check_fits(self, envs: VectorEnv) -> None:
        theirs, ours = envs.layout, self._layout
        if (theirs.shape, theirs.actions) != (ours.shape, ours.actions):
            raise BadInput(f"env={self.config.env} no longer has the spaces that were trained on.")

    def _follow_probabilities(self, choice: Choice) -> np.ndarray:
        assert self._probabilities is not None
        drawn = draw(self._probabilities[choice.observation[:, 0]], choice.rng)
        preferred = np.arange(choice.actions) == drawn[:, None]
        return epsilon_greedy(replace(choice, q_values=lambda _: preferred))

    def describe_spaces(self) -> dict[str, Any]:
        both = {"observation": self.observation_space, "action": self.action_space}
        return {name: spaces.describe(space) for name, space in both.items()}


def table_policy(
    config: Config, observations: Space, actions: Space, tables: dict[str, np.ndarray]
) -> Policy:
    q, followed = tables["q"], tables.get("policy")
    return Policy(config, observations, actions, lambda states: q[states[:, 0]], followed)


def read_weights(directory: Path) -> tuple[dict[str, np.ndarray], Space, Space]:
    """A run's weights or tables, its observation space and its action space."""
    path = directory / POLICY_FILE
    if not path.exists():
        raise BadInput(f"{directory} has no {POLICY_FILE}: it is written at each checkpoint.")
    weights = read_tree(path)
    described = weights.pop("spaces")
    return weights, spaces.rebuild(described["observation"]), spaces.rebuild(described["action"])


def load_policy(directory: Path, config: Config, code: UserCode, device: str = "cpu") -> Policy:
    weights, observations, actions = read_weights(directory)
    if config.is_tabular:
        return table_policy(config, observations, actions, weights)
    from dqn.training.networks import load_q_values

    layout = encoder_for(config, observations, int(spaces.discrete_actions(actions).n)).layout
    q_values = load_q_values(config.agent, layout, code, weights, device)
    return Policy(config, observations, actions, q_values)


def describe_outcomes(outcomes: list[Outcome], config: Config) -> str:
    scores = np.array([outcome.score for outcome in outcomes])
    spread = f"{scores.min():g} to {scores.max():g}"
    text = f"{scores.mean():.6g} (mean of {len(scores)} episodes, {spread})"
    if capped := sum(outcome.capped for outcome in outcomes):
        steps = config.eval.max_steps
        frames = f", {4 * steps:,} frames" if protocol(config) else ""
        text += f". {capped} ended at the cap of {steps:,} steps{frames} (eval.max_steps)"
    return text
