"""Running a tabular learner through the same session as a deep one."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

import tabular
from dqn import machine
from dqn.config.user_code import UserCode
from dqn.config.validation import input_runs
from dqn.envs import contract
from dqn.envs.info import InfoMeans
from dqn.envs.wrappers import Numbered, OwnRandomStreams, Reporting
from dqn.errors import BadInput
from dqn.settings import Config
from dqn.training.base import Episode, Training
from dqn.training.environments import encoder_for, env_maker, options_of
from dqn.training.policy import Policy, table_policy

logger = logging.getLogger(__name__)

COMPILED_STEPS, PYTHON_STEPS = 2**16, 2**8  # between looks at the clock and at signals
# The compiled loop ends a million episodes a second. Later ones get a row for each block.
SINGLE_EPISODES, BLOCK = 10_000, 100


class MeanOfEpisodes(Episode):
    count_of_episodes = BLOCK


class TabularTraining(Training):
    def __init__(self, config: Config, code: UserCode, cleanup: ExitStack) -> None:
        self.config = config
        self._make_env = env_maker(config, code)
        self._env, self._interface = contract.open_checked(
            self._make_env,
            options_of(config),
            config.action_mask,
            lambda env: not tabular.model_of(env),
        )
        cleanup.callback(lambda: self._env.close())
        self._info = InfoMeans()
        # Another run's policy is read at step 0 alone. From then on, the checkpoint holds it.
        self._settings = (
            replace(config.agent, policy="uniform") if input_runs(config) else config.agent
        )
        self.learner = self._make_learner(self._settings)
        self._episodes = 0
        self._waiting: np.ndarray = np.zeros((0, 3))
        hardware = machine.processor()
        self.machine = {"device": "cpu", "hardware": hardware, "precision": "float64", "threads": 1}

    def _make_learner(self, settings: tabular.Settings) -> tabular.Learner:
        config, env, interface = self.config, self._env, self._interface
        encoder = encoder_for(config, interface)
        if interface.mask or tabular.model_of(env) is None:  # it will be stepped
            env = OwnRandomStreams(env) if interface.uses_global_randomness else env
            env = Reporting(env, self._info)
        if encoder.actions.is_compound or config.observation_keys:
            env = Numbered(env, interface, encoder)
        try:
            return tabular.Learner(env, settings, config.seed, action_mask=bool(interface.mask))
        except (ValueError, OSError) as error:
            raise BadInput(str(error)) from None

    @contextmanager
    def making_room(self) -> Iterator[None]:
        if not self._interface.one_at_a_time:
            yield
            return
        state, info = self.learner.state_dict(), self._info.state_dict()
        self._env.close()
        try:
            yield
        finally:
            self._env = self._make_env()
            self.learner = self._make_learner(self._settings)
            self.learner.load_state_dict(state)
            self._info.load_state_dict(info)

    @cached_property
    def _model_hash(self) -> str | None:
        if (mdp := self.learner.mdp) is None:
            return None
        digest = hashlib.sha256()
        outcomes = (mdp.offsets, mdp.probability, mdp.next_state, mdp.reward, mdp.terminated)
        for array in (*outcomes, mdp.noise, mdp.start):
            digest.update(array.tobytes())
        return digest.hexdigest()

    @property
    def steps(self) -> int:
        return self.learner.steps

    @property
    def updates(self) -> int:
        return self.learner.steps

    def advance(self, until: int) -> list[Episode]:
        compiled = self.learner.mdp is not None
        count = min(until - self.steps, COMPILED_STEPS if compiled else PYTHON_STEPS)
        episodes = self.learner.run(count)
        single = max(SINGLE_EPISODES - self._episodes, 0) if compiled else count
        self._episodes += len(episodes.steps)
        rows = list(map(Episode, *(column[:single].tolist() for column in episodes)))
        waiting = np.concatenate([self._waiting, np.stack(episodes, axis=1)[single:]])
        whole = len(waiting) // BLOCK * BLOCK
        blocks, self._waiting = waiting[:whole].reshape(-1, BLOCK, 3), waiting[whole:]
        means = blocks[:, :, 1:].mean(axis=1).T.tolist()
        return rows + list(map(MeanOfEpisodes, blocks[:, -1, 0].astype(int).tolist(), *means))

    def metrics(self) -> dict[str, float]:
        truth = {f"truth/{name}": value for name, value in self.learner.truth().items()}
        q = self.learner.q  # −inf where an action has never been legal
        return (
            {
                "train/epsilon": self.learner.epsilon,
                "train/q_mean": q[q > -np.inf].mean(),
            }
            | truth
            | self._info.take()
        )

    @property
    def policy(self) -> Policy:
        return table_policy(self.config, self._interface, self.weights())

    def weights(self) -> dict[str, np.ndarray]:
        followed = {"policy": self.learner.policy()} if self.config.agent.predicts else {}
        return {"q": self.learner.q, "v": self.learner.v} | followed

    def state_dict(self) -> dict[str, Any]:
        return {
            "learner": self.learner.state_dict(),
            "episodes": self._episodes,
            "waiting": self._waiting,
            "model": self._model_hash,
            "info": self._info.state_dict(),
        }

    def begin(self, state: dict[str, Any] | None) -> bool:
        if state is None:
            if input_runs(self.config):
                self.learner = self._make_learner(self.config.agent)
            return True
        same_model = state.get("model", self._model_hash) == self._model_hash
        if not same_model:
            logger.warning(
                "env=%s has other transitions or rewards than when this run was saved. If its "
                "constructor draws them at random, give it a seed in env_kwargs.",
                self.config.env,
            )
        self._episodes, self._waiting = state["episodes"], state["waiting"]
        replayed = self.learner.load_state_dict(state["learner"])
        self._info.load_state_dict(state.get("info", []))  # after the replay, which adds to it
        return replayed and same_model
