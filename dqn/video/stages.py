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
from dqn.envs.actions import Actions
from dqn.envs.games import roms
from dqn.envs.gym import GymEnvs
from dqn.envs.simulators import Recipe
from dqn.envs.vector import VectorEnv
from dqn.errors import BadInput
from dqn.randomness import aside
from dqn.settings import Config
from dqn.training.environments import env_maker, make_envs, options_of
from dqn.training.policy import Policy

ATARI_RATE = 60 / atari.FRAME_SKIP
DEFAULT_RATE = 10


class Stage(Protocol):
    envs: VectorEnv  # one environment, which has been reset
    action_names: list[str]
    rate: float  # steps in a second of real time

    def follow(self, action: int) -> None:
        """The environment is about to take this action."""

    def screen(self) -> np.ndarray:
        """`[height, width, 3]`."""


class AtariStage:
    """The agent's emulator gives grey frames, so a twin in colour takes the same actions."""

    rate = ATARI_RATE

    def __init__(self, config: Config, code: UserCode, seed: np.random.SeedSequence) -> None:
        self.envs = make_envs(config, code, 1, seed, threads=1)
        self.envs.reset()
        self._twin = AtariVectorEnv(
            roms()[config.env],
            1,
            num_threads=1,
            **atari.rules(config.atari.protocol),
            full_action_space=code.env_kwargs(config).get("full_action_space", False),
            grayscale=False,
            img_height=210,
            img_width=160,
            stack_num=1,
            maxpool=False,
        )
        self._screens = self._twin.reset(seed=self.envs.state_dict()["seeds"])[0]
        self.action_names = [action.name for action in self._twin.ale.get_action_set()]

    def follow(self, action: int) -> None:
        self._screens = self._twin.step(np.array([action]))[0]

    def screen(self) -> np.ndarray:
        return np.asarray(self._screens).reshape(210, 160, 3)

    def close(self) -> None:
        self.envs.close()
        self._twin.close()


class _Camera(gymnasium.Wrapper):
    """Keeps an episode's last screen, which the reset that follows it would wipe."""

    last_screen: np.ndarray | None = None

    def __init__(self, env: gymnasium.Env, name: str) -> None:
        super().__init__(env)
        self._name = name

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if result[2] or result[3]:
            self.last_screen = self.screen().copy()
        return result

    def screen(self) -> np.ndarray:
        try:
            screen = np.asarray(self.env.render())
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            raise BadInput(f"env={self._name} cannot be drawn: {cause}") from error
        if screen.ndim != 3 or screen.shape[2] not in (3, 4):
            raise BadInput(f"env={self._name} cannot be drawn: it does not render as rgb_array.")
        if screen.dtype.kind == "f" and screen.max() <= 1:
            screen = screen * 255
        return screen[:, :, :3].astype(np.uint8, copy=False)


class GymStage:
    def __init__(self, policy: Policy, env: gymnasium.Env, seed: np.random.SeedSequence) -> None:
        self._camera = _Camera(env, policy.config.env)
        recipe = Recipe(lambda: self._camera, options_of(policy.config))
        self.envs: VectorEnv = GymEnvs(recipe, 1, seed, policy.interface)
        self.envs.reset()
        self.rate = env.metadata.get("render_fps") or DEFAULT_RATE
        actions = Actions(env.action_space)
        names: list[Any] = getattr(env.unwrapped, "get_action_meanings", list)()
        if len(names) != actions.count:
            names = [actions.decode(action) for action in range(actions.count)]
        self.action_names = list(map(str, names))

    def follow(self, action: int) -> None:
        """The environment draws itself."""

    def screen(self) -> np.ndarray:
        last = self._camera.last_screen
        return self._camera.screen() if last is None else last


@contextmanager
def open_stage(policy: Policy, code: UserCode, seed: np.random.SeedSequence) -> Iterator[Stage]:
    config = policy.config
    if protocol(config):
        with closing(AtariStage(config, code, seed)) as stage:
            yield stage
        return
    make, number = env_maker(config, code), int(seed.generate_state(1)[0])
    with aside(number), _without_a_display():
        try:
            env = make(render_mode="rgb_array")
        except BadInput:  # it takes no such argument, and may render all the same
            env = make()
        with env:
            yield GymStage(policy, env, seed)


@contextmanager
def _without_a_display() -> Iterator[None]:
    """Or pygame looks for a screen and a loudspeaker, and complains on a server."""
    # Some environments take the video driver "dummy" as an order to draw nothing.
    drivers = {"SDL_VIDEODRIVER": "offscreen", "SDL_AUDIODRIVER": "dummy"}
    unset = {name: driver for name, driver in drivers.items() if name not in os.environ}
    os.environ.update(unset)
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)
