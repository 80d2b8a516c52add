"""Making the environments that a configuration names."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn.config import secrets
from dqn.config.user_code import UserCode
from dqn.envs.atari import AtariEnvs
from dqn.envs.games import find_game
from dqn.envs.gym import GymEnvs
from dqn.envs.making import Maker
from dqn.envs.observations import Encoder, Options
from dqn.envs.simulators import Recipe
from dqn.envs.spaces import Interface
from dqn.envs.vector import VectorEnv
from dqn.errors import BadInput
from dqn.settings import Config
from tabular.registry import register_envs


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


def env_maker(config: Config, code: UserCode) -> Maker:
    factory, env_id = code.find("env", config.env), config.env.rpartition(":")[2]
    register_envs()
    # The registration itself, because a worker's registry may lack it.
    source = factory or gymnasium.registry.get(env_id) or env_id
    hide = secrets.hide if secrets.variables(config.env_kwargs) else None
    return Maker(config.env, source, code.env_kwargs(config), config.seed, hide)


def changed_env_kwargs(saved: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Apply `env_kwargs.NAME=VALUE`. Interpolations stay text, so no resolver is called."""
    for override in overrides:
        try:
            change: Any = OmegaConf.to_container(OmegaConf.from_dotlist([override.lstrip("+")]))
        except (yaml.YAMLError, OmegaConfBaseException):
            raise BadInput(f"{override}: the value cannot be read.") from None
        if "=" not in override or not isinstance(change.get("env_kwargs"), dict):
            raise BadInput(f"{override} should have the form env_kwargs.NAME=VALUE.")
        saved = _merged(saved, change["env_kwargs"])
    return saved


def _merged(old: Any, new: Any) -> Any:
    """OmegaConf's own merge would resolve the interpolations that it meets in a run's file."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


def options_of(config: Config) -> Options:
    side = config.atari.frame_size if find_game(config.env) else config.max_image_side
    keys, stack = config.observation_keys, config.frame_stack
    return Options(side, config.image_channels, keys, stack, config.is_tabular)


def encoder_for(config: Config, interface: Interface) -> Encoder:
    return Encoder(interface, options_of(config))
