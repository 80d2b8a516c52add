"""Making the environments that a configuration names."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from dqn.config.user_code import UserCode
from dqn.envs.atari import AtariEnvs
from dqn.envs.games import find_game, roms
from dqn.envs.gym import GymEnvs
from dqn.envs.observations import Encoder, make_encoder
from dqn.envs.vector import VectorEnv
from dqn.errors import BadInput, did_you_mean
from dqn.layout import Layout
from dqn.settings import Config
from tabular.registry import register_envs
from tabular.spaces import StateIndexer


def make_envs(
    config: Config, code: UserCode, count: int, seed: np.random.SeedSequence, threads: int
) -> VectorEnv:
    if find_game(config.env):
        atari = config.atari
        return AtariEnvs(
            config.env, count, seed, atari.protocol, atari.frame_size, threads, config.env_kwargs
        )
    return GymEnvs(env_maker(config, code), partial(encoder_for, config), count, seed)


def env_maker(config: Config, code: UserCode) -> Callable[..., gymnasium.Env]:
    """A function that makes one Gymnasium environment, and takes further arguments for it."""
    factory = code.find("env", config.env)
    env_id = config.env.rpartition(":")[2]
    register_envs()

    def make(**more: Any) -> gymnasium.Env:
        try:
            env = (factory or partial(gymnasium.make, env_id))(**config.env_kwargs | more)
        except gymnasium.error.UnregisteredEnv:
            known = [name for name in gymnasium.registry if not find_game(name)] + list(roms())
            hint = did_you_mean(env_id, known) or (
                " Name your own as module:Id-v0, or give its module to --import."
            )
            raise BadInput(f"env={config.env} is no Atari game or Gymnasium id.{hint}") from None
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise BadInput(f"env={config.env} cannot be made: {cause}") from error
        if not isinstance(env, gymnasium.Env):
            raise BadInput(f"env={config.env} gave a {type(env).__name__}, not a gymnasium.Env.")
        return env

    return make


def encoder_for(config: Config, space: gymnasium.Space, actions: int) -> Encoder:
    if not config.is_tabular:
        side = config.atari.frame_size if find_game(config.env) else config.max_image_side
        return make_encoder(space, actions, side)
    try:
        indexer = StateIndexer(space, actions)
    except ValueError as error:
        raise BadInput(f"agent={config.agent.algorithm} env={config.env}: {error}") from None
    return Encoder(Layout("state", (1,), "int64", actions, states=indexer.size), indexer)
