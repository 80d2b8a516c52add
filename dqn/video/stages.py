"""One environment that can be both played and looked at."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Protocol

import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv

from dqn.config.user_code import UserCode
from dqn.config.validation import protocol
from dqn.envs import atari
from dqn.envs.games import roms
from dqn.errors import BadInput
from dqn.randomness import aside
from dqn.settings import Config
from dqn.training.environments import env_maker, make_envs

ATARI_RATE = 60 / atari.FRAME_SKIP
DEFAULT_RATE = 10


class Stage(Protocol):
    observation: Any  # as the environment gives it
    action_names: list[str]
    rate: float  # steps in a second of real time

    def step(self, action: int) -> tuple[float, bool]:
        """The reward, and whether the episode is over. Actions count from 0."""

    def screen(self) -> np.ndarray:
        """`[height, width, 3]`."""


class AtariStage:
    """The agent's emulator gives grey frames, so a twin in colour takes the same actions."""

    rate = ATARI_RATE

    def __init__(self, config: Config, seed: np.random.SeedSequence) -> None:
        self._envs = make_envs(config, UserCode(), 1, seed, threads=1)
        self.observation = self._envs.reset()[0]
        self._twin = AtariVectorEnv(
            roms()[config.env],
            1,
            num_threads=1,
            **atari.rules(config.atari.protocol),
            full_action_space=config.env_kwargs.get("full_action_space", False),
            grayscale=False,
            img_height=210,
            img_width=160,
            stack_num=1,
            maxpool=False,
        )
        self._screens = self._twin.reset(seed=self._envs.state_dict()["seeds"])[0]
        self.action_names = [action.name for action in self._twin.ale.get_action_set()]

    def step(self, action: int) -> tuple[float, bool]:
        self._screens = self._twin.step(np.array([action]))[0]
        self._envs.send(np.array([action]))
        step, _ = self._envs.recv()
        self.observation = step.observation[0]
        return float(step.reward[0]), bool(step.ended[0])

    def screen(self) -> np.ndarray:
        return np.asarray(self._screens).reshape(210, 160, 3)

    def close(self) -> None:
        self._envs.close()
        self._twin.close()


class GymStage:
    def __init__(self, env: gymnasium.Env, name: str, seed: int) -> None:
        self._env, self._name, space = env, name, env.action_space
        assert isinstance(space, gymnasium.spaces.Discrete)
        self._first = int(space.start)
        self.observation, _ = env.reset(seed=seed)
        self.rate = env.metadata.get("render_fps") or DEFAULT_RATE
        names: list[Any] = getattr(env.unwrapped, "get_action_meanings", list)()
        numbers = [str(self._first + action) for action in range(space.n)]
        self.action_names = list(map(str, names)) if len(names) == space.n else numbers

    def step(self, action: int) -> tuple[float, bool]:
        self.observation, reward, terminated, truncated, _ = self._env.step(action + self._first)
        return float(reward), bool(terminated or truncated)

    def screen(self) -> np.ndarray:
        try:
            screen = np.asarray(self._env.render())
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            raise BadInput(f"env={self._name} cannot be drawn: {cause}") from error
        if screen.ndim != 3 or screen.shape[2] not in (3, 4):
            raise BadInput(f"env={self._name} cannot be drawn: it does not render as rgb_array.")
        return screen[:, :, :3].astype(np.uint8, copy=False)


@contextmanager
def open_stage(config: Config, code: UserCode, seed: np.random.SeedSequence) -> Iterator[Stage]:
    if protocol(config):
        with closing(AtariStage(config, seed)) as stage:
            yield stage
        return
    make, number = env_maker(config, code), int(seed.generate_state(1)[0])
    with aside(number), _without_a_display():
        try:
            env = make(render_mode="rgb_array")
        except BadInput:  # it takes no such argument, and may render all the same
            env = make()
        with env:
            yield GymStage(env, config.env, number)


@contextmanager
def _without_a_display() -> Iterator[None]:
    """Or pygame looks for a screen and a loudspeaker, and complains on a server."""
    unset = [name for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER") if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, "dummy"))
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)
