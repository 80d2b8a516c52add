"""A trained policy: acting with it, scoring it, and its file."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Dict, Space, Tuple

from dqn.agent.exploration import Choice, QValues, draw, epsilon_greedy
from dqn.config.user_code import UserCode
from dqn.config.validation import protocol
from dqn.envs.contract import check_observation
from dqn.envs.spaces import Interface
from dqn.envs.stacking import push
from dqn.envs.vector import VectorEnv
from dqn.errors import BadInput
from dqn.files import read_tree, write_tree
from dqn.layout import MASK, WHOLE
from dqn.loops.evaluation import Outcome, Rollout
from dqn.machine import collector_paused
from dqn.randomness import aside
from dqn.settings import Config
from dqn.training.environments import encoder_for, make_envs
from tabular.masks import as_mask

if TYPE_CHECKING:
    from torch import nn

POLICY_FILE, BEST_FILE = "policy.safetensors", "best.safetensors"
EVALUATION_STREAM = 2  # training's random streams are 0 and 1
FRESH_STREAM = 5  # for episodes that had no part in choosing the best policy
MOST_EVALUATION_ENVS = 10


class Policy:
    """Deterministic: no noise, fixed quantiles, float32, and the first of equally good actions."""

    def __init__(
        self,
        config: Config,
        interface: Interface,
        encoded_q: QValues,  # a `partial`, whose first argument is the network or the table
        probabilities: np.ndarray | None = None,  # the policy that a prediction run evaluated
    ) -> None:
        self.config, self.interface = config, interface
        self.observation_space, self.action_space = interface.observation, interface.action
        self._encoded_q, self._probabilities = encoded_q, probabilities
        self._encoder = encoder_for(config, interface)
        self._stack: np.ndarray | None = None

    @cached_property
    def module(self) -> "nn.Module":
        """A batch of the environment's observations in, and Q-values out. It shares the network."""
        from dqn.training.module import PolicyModule

        assert isinstance(self._encoded_q, partial)
        return PolicyModule(self._encoded_q.args[0], self._encoder, self.interface)

    def reset(self) -> None:
        """An episode begins. Only a policy with `frame_stack` needs to be told."""
        self._stack = self._encoder.layout.zeros(1)

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The greedy action for one observation. Both are in the environment's own form."""
        frames, masks = self._encode([observation], None if mask is None else [mask])
        if self.config.frame_stack > 1:
            if self._stack is None:
                raise BadInput(
                    f"This policy remembers its last {self.config.frame_stack} observations. Call "
                    "policy.reset() at the start of each episode."
                )
            self._stack = frames = push(self._encoder.layout, self._stack, frames)
        return self._encoder.actions.decode(int(self._q_values(frames, masks)[0].argmax()))

    def q_values(self, observations: Iterable[Any], mask: Any = None) -> np.ndarray:
        """`[batch, actions]` for an array or a list of observations; −inf for illegal actions.

        With `frame_stack`, each is a list of an episode's latest observations, oldest first.
        """
        space = self.observation_space
        is_stacked = self.config.frame_stack > 1
        rows, layout = (
            list(observations) if is_stacked else _rows(observations, space),
            self._encoder.layout,
        )
        if not rows:
            return np.zeros((0, layout.actions), np.float32)
        if not is_stacked:
            return self._q_values(*self._encode(rows, mask))
        histories = [_rows(history, space)[-self.config.frame_stack :] for history in rows]
        newest, masks = self._encode([history[-1] for history in histories], mask)
        stacks, anything = layout.zeros(len(rows)), [np.ones(self._encoder.actions.sizes, bool)]
        for index, history in enumerate(histories):
            for older in history[:-1]:
                stacks[[index]] = push(layout, stacks[[index]], self._encode([older], anything)[0])
        return self._q_values(push(layout, stacks, newest), masks)

    def _q_values(self, encoded: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        q = self._encoded_q(encoded)
        return q if masks is None else np.where(masks, q, -np.inf)

    def _encode(self, rows: list[Any], given: Any) -> tuple[np.ndarray, np.ndarray | None]:
        encoder, frames = self._encoder, self._encoder.frame.zeros(len(rows))
        try:
            for observation in rows:
                check_observation(encoder.used, observation, "One")
            masks = self._masks(rows, given)
            for index, observation in enumerate(rows):
                frames[index] = encoder.encode(observation, None if masks is None else masks[index])
        except (ValueError, TypeError, LookupError) as error:
            raise BadInput(f"The observations do not fit this policy. {error}") from None
        return frames, masks

    def _masks(self, rows: list[Any], given: Any) -> np.ndarray | None:
        source, actions = self.interface.mask, self._encoder.actions
        if given is None and source == "observation" and all(MASK in row for row in rows):
            given = [row[MASK] for row in rows]
        if given is None:
            if source is None:
                return None
            raise BadInput("It was trained with action masks, and needs one for each: add mask=…")
        if len(given) != len(rows) or not all(hasattr(one, "__len__") for one in given):
            raise BadInput(f"There should be one mask for each of the {len(rows)} observations.")
        combined = map(actions.combine_masks, given)
        return np.array([as_mask(one, actions.count) for one in combined])

    def evaluate(
        self,
        code: UserCode,
        threads: int,
        each_step: Callable[[], None] = lambda: None,
        seed: int | None = None,
        fresh: bool = False,
    ) -> list[Outcome]:
        """Play the configuration's evaluation. It depends on `seed`, by default the run's.

        `fresh` episodes are others than a run's own evaluations play, whatever the seed.
        """
        config, settings = self.config, self.config.eval
        seed = config.seed if seed is None else seed
        stream = FRESH_STREAM if fresh else EVALUATION_STREAM
        env_seed, acting_seed = np.random.SeedSequence(seed, spawn_key=[stream]).spawn(2)
        rollout = self.rollout(settings.max_steps)
        count = 1 if self.interface.one_at_a_time else min(settings.episodes, MOST_EVALUATION_ENVS)
        with (
            aside(int(env_seed.generate_state(1)[0])),
            closing(make_envs(config, code, count, env_seed, threads, self.interface)) as envs,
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
        return Rollout(self._encoded_q, gamma, clips, epsilon, max_steps, rule)

    def check_environment(self, code: UserCode) -> None:
        """An evaluation takes the spaces on trust, and other `env_kwargs` may have changed them."""
        seed = self.config.seed
        with (
            aside(seed),
            closing(make_envs(self.config, code, 1, np.random.SeedSequence(seed), 1)) as envs,
        ):
            self.check_fits(envs)

    def check_fits(self, envs: VectorEnv) -> None:
        def form(layout: Any) -> Any:
            return layout.actions, [part.input_shape for part in layout.parts.values()]

        if form(envs.layout) != form(self._encoder.layout):
            raise BadInput(f"env={self.config.env} no longer has the spaces that were trained on.")

    def _follow_probabilities(self, choice: Choice) -> np.ndarray:
        assert self._probabilities is not None
        weights = self._probabilities[_states(choice.observation)]
        if choice.mask is not None:  # where none of its actions is legal, any legal one
            weights = weights * choice.mask
            weights = np.where(weights.any(1, keepdims=True), weights, choice.mask)
        preferred = np.arange(choice.actions) == draw(weights, choice.rng)[:, None]
        return epsilon_greedy(replace(choice, q_values=lambda _: preferred))


def _rows(batch: Any, space: Space) -> list[Any]:
    """A vector environment batches Dicts and Tuples as a dict or a tuple of batches."""
    if isinstance(space, Dict) and isinstance(batch, Mapping):
        keys = [key for key in batch if key in space.spaces]
        columns = [_rows(batch[key], space[key]) for key in keys]
        return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, Tuple) and isinstance(batch, tuple) and _is_batched(batch, space):
        return list(zip(*map(_rows, batch, space), strict=True))
    return list(batch)


def _is_batched(batch: Any, space: Space) -> bool:
    """Whether this has the form of one observation, with a further axis in each array."""
    if isinstance(space, Tuple):
        fits = isinstance(batch, tuple) and len(batch) == len(space)
        return fits and all(map(_is_batched, batch, space))
    if isinstance(space, Dict):
        return isinstance(batch, Mapping)
    return space.shape is None or (isinstance(batch, np.ndarray) and batch.ndim > len(space.shape))


def _states(encoded: np.ndarray) -> np.ndarray:
    return (encoded[WHOLE] if encoded.dtype.names else encoded)[:, 0]


def table_policy(config: Config, interface: Interface, tables: dict[str, np.ndarray]) -> Policy:
    def q_values(table: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        q = table[_states(encoded)]
        # An action that was never legal while learning has no value, and may be legal now.
        return np.where(encoded[MASK], np.nan_to_num(q), -np.inf) if interface.mask else q

    return Policy(config, interface, partial(q_values, tables["q"]), tables.get("policy"))


def write_weights(path: Path, weights: dict[str, np.ndarray], interface: Interface) -> None:
    write_tree(path, weights | {"spaces": interface.as_data()})


def read_weights(directory: Path, best: bool = False) -> tuple[dict[str, np.ndarray], Interface]:
    """A run's weights or tables, and the interface of its environment."""
    path = directory / (BEST_FILE if best else POLICY_FILE)
    if best and not path.exists():
        raise BadInput(
            f"{directory} has no {BEST_FILE}: it has had no evaluation, or an earlier release "
            "trained it and kept only its last policy. Leave out --best (from Python, best=True)."
        )
    if not path.exists():
        raise BadInput(f"{directory} has no {POLICY_FILE}: it is written at each checkpoint.")
    weights = read_tree(path)
    interface = Interface.from_data(weights.pop("spaces"))
    return weights, interface


def load_policy(
    directory: Path, config: Config, code: UserCode, device: str = "cpu", best: bool = False
) -> Policy:
    weights, interface = read_weights(directory, best)
    if config.is_tabular:
        return table_policy(config, interface, weights)
    with collector_paused():
        from dqn.training.networks import load_q_values

    layout = encoder_for(config, interface).layout
    return Policy(config, interface, load_q_values(config.agent, layout, code, weights, device))


def describe_outcomes(outcomes: list[Outcome], config: Config) -> str:
    scores = np.array([outcome.score for outcome in outcomes])
    spread = f"{scores.min():g} to {scores.max():g}"
    text = f"{scores.mean():.6g} (mean of {len(scores)} episodes, {spread})"
    if capped := sum(outcome.capped for outcome in outcomes):
        steps = config.eval.max_steps
        frames = f", {4 * steps:,} frames" if protocol(config) else ""
        text += f". {capped} ended at the cap of {steps:,} steps{frames} (eval.max_steps)"
    return text
