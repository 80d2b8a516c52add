"""Making the environments that a configuration names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.utils import seeding

from dqn.config import secrets
from dqn.config.user_code import UserCode
from dqn.envs.atari import AtariEnvs
from dqn.envs.games import find_game, roms
from dqn.envs.gym import GymEnvs
from dqn.envs.observations import Encoder, Options
from dqn.envs.simulators import Recipe
from dqn.envs.spaces import Interface
from dqn.envs.vector import VectorEnv
from dqn.errors import BadInput, did_you_mean
from dqn.randomness import aside
from dqn.settings import Config
from tabular.registry import register_envs

PROBLEM_STREAM = 4  # of a run's random streams, the one for an environment's constructor

# While an environment is being made: its seeds, and the generators that have been given one.
_construction: ContextVar[tuple[np.random.SeedSequence, list[np.random.Generator]] | None] = (
    ContextVar("construction", default=None)
)
_numpy_generator, _gymnasium_generator = np.random.default_rng, seeding.np_random


def make_envs(
    config: Config,
    code: UserCode,
    count: int,
    seed: np.random.SeedSequence,
    threads: int,
    known: Interface | None = None,
    is_new_run: bool = False,
) -> VectorEnv:
    """The environment is checked first, unless its interface is `known` from training."""
    if find_game(config.env):
        atari, options = config.atari, code.env_kwargs(config)
        try:
            return AtariEnvs(
                config.env, count, seed, atari.protocol, atari.frame_size, threads, options
            )
        except BadInput as error:
            raise BadInput(secrets.hide(str(error))) from None
    recipe = Recipe(env_maker(config, code), options_of(config), config.action_mask, is_new_run)
    return GymEnvs(recipe, count, seed, known, config.env_workers, config.env_worker_timeout)


def env_maker(config: Config, code: UserCode) -> Callable[..., gymnasium.Env]:
    """A function that makes one Gymnasium environment, and takes further arguments for it.

    Each that it makes poses the same problem, even if the constructor draws that at random.
    """
    factory = code.find("env", config.env)
    arguments = code.env_kwargs(config)
    env_id = config.env.rpartition(":")[2]
    register_envs()
    spec = None if factory else gymnasium.registry.get(env_id)  # a worker's registry may lack it

    def make(**more: Any) -> gymnasium.Env:
        try:
            if spec and isinstance(spec.entry_point, str):
                load_env_creator(spec.entry_point)  # what an import draws, only one copy would
            with _seeded_construction(config.seed):
                env = (factory or partial(gymnasium.make, spec or env_id))(**arguments | more)
        except gymnasium.error.UnregisteredEnv:
            known = [name for name in gymnasium.registry if not find_game(name)] + list(roms())
            hint = did_you_mean(env_id, known) or (
                " Name your own as module:Id-v0, or give its module to --import."
            )
            raise BadInput(f"env={config.env} is no Atari game or Gymnasium id.{hint}") from None
        except Exception as error:
            cause = secrets.hide(f"{type(error).__name__}: {error}")
            shown = None if secrets.variables(config.env_kwargs) else error  # in a traceback
            raise BadInput(f"env={config.env} cannot be made: {cause}") from shown
        if not isinstance(env, gymnasium.Env):
            raise BadInput(f"env={config.env} gave a {type(env).__name__}, not a gymnasium.Env.")
        return env

    return make


@contextmanager
def _seeded_construction(seed: int) -> Iterator[None]:
    """A block in which the global streams, and generators made without a seed, follow `seed`.

    FrozenLake's random map comes from such a generator, and no argument reaches it.
    """
    seeds = np.random.SeedSequence(seed, spawn_key=[PROBLEM_STREAM])
    generators: list[np.random.Generator] = []
    before, token = (
        (np.random.default_rng, seeding.np_random),
        _construction.set((seeds, generators)),
    )
    np.random.default_rng, seeding.np_random = _default_rng, _np_random
    try:
        with aside(int(seeds.generate_state(1)[0])):
            yield
    finally:
        np.random.default_rng, seeding.np_random = before
        _construction.reset(token)
        for generator in generators:  # one that is kept must not give all copies the same noise
            generator.bit_generator.state = np.random.PCG64().state


def _default_rng(seed: Any = None) -> np.random.Generator:
    if seed is not None or (construction := _construction.get()) is None:
        return _numpy_generator(seed)
    seeds, generators = construction
    generators.append(_numpy_generator(seeds.spawn(1)[0]))
    return generators[-1]


def _np_random(seed: int | None = None) -> tuple[np.random.Generator, int]:
    generator, used = _gymnasium_generator(seed)
    return (_default_rng() if seed is None and _construction.get() else generator), used


def options_of(config: Config) -> Options:
    side = config.atari.frame_size if find_game(config.env) else config.max_image_side
    keys, stack = config.observation_keys, config.frame_stack
    return Options(side, config.image_channels, keys, stack, config.is_tabular)


def encoder_for(config: Config, interface: Interface) -> Encoder:
    return Encoder(interface, options_of(config))
