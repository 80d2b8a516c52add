"""Checking an environment's first reset and step, so that a fault is refused before any work."""

import random
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from gymnasium.wrappers import NormalizeObservation

from dqn.envs.actions import Actions
from dqn.envs.observations import Encoder, Options, is_image
from dqn.envs.spaces import Interface, Path, name_of, pick
from dqn.errors import BadInput
from dqn.randomness import aside
from tabular.masks import KEY, MaskError, MaskSetting, find_mask, in_observation, wants_mask

OLD_GYM = "That is the old Gym interface. In Gymnasium's,"
RESET = "reset(self, *, seed=None, options=None) returns (observation, info)."
STEP = "step returns (observation, reward, terminated, truncated, info)."


def inspect(env: gymnasium.Env, options: Options, masks: MaskSetting) -> Interface:
    """Take one step. The environment must be reset afterwards."""
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), Space):
            raise BadInput(f"The environment's {name} should be one of gymnasium.spaces.")
    actions = Actions(env.action_space)
    with aside(0), warnings.catch_warnings(action="ignore"):
        before = _shared_randomness(env)
        observation, info = _reset(env)
        try:
            read = find_mask(env, observation, info, masks, actions.count, actions.combine_masks)
            interface = Interface(
                env.observation_space, env.action_space, read.source if read else None
            )
            used = Encoder(interface, options).used
            check_observation(used, observation, "The environment's first observation")
            legal = int(read(env, observation, info).argmax()) if read else 0
            observation, _, terminated, truncated, info = _step(env, actions.decode(legal))
            if not (terminated or truncated):
                check_observation(used, observation, "The environment's second observation")
                if read:
                    read(env, observation, info)
            if not read and wants_mask(env, masks):
                _refuse_hidden_masks(env, info)
        except MaskError as error:
            raise BadInput(f"{error} To train without masks, set action_mask=false.") from None
        return replace(interface, uses_global_randomness=_shared_randomness(env) != before)


def _shared_randomness(env: gymnasium.Env) -> tuple[Any, ...]:
    """The states of the generators that a seeded reset does not reach."""
    _, words, *place = np.random.get_state()  # noqa: NPY002
    sampler = getattr(env.unwrapped, "action_space", env.action_space).np_random
    return random.getstate(), np.asarray(words).tobytes(), place, sampler.bit_generator.state


def _refuse_hidden_masks(env: gymnasium.Env, info: Any) -> None:
    if info and KEY in info:
        raise MaskError(f"step gives info[{KEY!r}], and reset does not. Give it from both.")
    if in_observation(getattr(env.unwrapped, "observation_space", env.observation_space)):
        raise MaskError(
            f"A wrapper hides the observation's {KEY}. Remove it: a Dict needs no flattening, "
            "and observation_keys chooses its parts."
        )


def _reset(env: gymnasium.Env) -> tuple[Any, Any]:
    try:
        result = env.reset(seed=0)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, TypeError) and any(f"'{w}'" in cause for w in ("seed", "options")):
            raise BadInput(f"The environment's reset takes no seed. {OLD_GYM} {RESET}") from None
        if "values to unpack (expected 2" not in cause and "env.reset()" not in cause:
            raise BadInput(f"The environment cannot be reset: {cause}") from error
        result = None  # a wrapper has stumbled over it first
    if not (isinstance(result, tuple | list) and len(result) == 2 and _is_info(result[1])):
        raise BadInput(f"The environment's reset returns no info. {OLD_GYM} {RESET}")
    return result[0], result[1]


def _step(env: gymnasium.Env, action: Any) -> tuple[Any, ...]:
    try:
        result: Any = env.step(action)
    except Exception as error:
        if "expected 5, got 4" not in str(error):
            cause = f"{type(error).__name__}: {error}"
            raise BadInput(f"The environment's first step failed: {cause}") from error
        result = [None] * 4
    if not isinstance(result, tuple | list) or len(result) != 5 or not _is_info(result[4]):
        is_old = isinstance(result, tuple | list) and len(result) == 4
        problem = f"returns four values. {OLD_GYM}" if is_old else "is not Gymnasium's, whose"
        raise BadInput(f"The environment's step {problem} {STEP}")
    for name, value in zip(("reward", "terminated", "truncated"), result[1:4], strict=True):
        if np.asarray(value).size != 1 or np.asarray(value).dtype.kind not in "biuf":
            raise BadInput(f"The environment's {name} should be one number, and is {value!r}.")
    return tuple(result)


def _is_info(info: Any) -> bool:
    return info is None or isinstance(info, Mapping)


def check_observation(used: dict[Path, Space], observation: Any, what: str) -> None:
    """Refuse what would be misread. Values beyond a Box's bounds are common, and harmless."""
    for path, space in used.items():
        name = f"{what}, in its part {name_of(path)}," if path else what
        try:
            values = np.asarray(pick(observation, path))
        except (LookupError, TypeError, ValueError):
            raise BadInput(f"{name} is missing, or is no array.") from None
        if values.dtype.kind not in "biuf":
            raise BadInput(f"{name} should hold numbers, and is {values.tolist()!r:.80}.")
        if np.squeeze(values).shape != tuple(n for n in space.shape or () if n != 1):
            raise BadInput(f"{name} has the shape {values.shape}, not {space.shape}.")
        if not np.isfinite(values).all():
            raise BadInput(f"{name} is not finite: it holds NaN or infinity.")
        if _would_be_misread(values, space):
            raise BadInput(
                f"{name} holds {values.dtype} values from {values.min():.3g} to "
                f"{values.max():.3g}, and its space is of {space.dtype}. Give whole numbers, such "
                "as pixels from 0 to 255, or declare the space with dtype=np.float32."
            )


def _would_be_misread(values: np.ndarray, space: Space) -> bool:
    """Images of bytes and discrete parts are cast to their type. Other Boxes become floats."""
    is_bytes = is_image(space) and space.dtype in (np.uint8, np.bool_)
    if isinstance(space, spaces.Box) and not is_bytes:
        return False
    with np.errstate(invalid="ignore"):
        if (values.astype(space.dtype) != values).any():
            return True
    # A picture of black and white alone may have been divided by 255 too; a board has not.
    is_picture = (
        isinstance(space, spaces.Box) and values.size >= 32 * 32 and space.high.max() == 255
    )
    return bool(is_picture and values.dtype.kind == "f" and values.max() == 1)


def refuse_running_statistics(env: gymnasium.Env) -> None:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, NormalizeObservation) and env.update_running_mean:
            raise BadInput(
                "The NormalizeObservation wrapper is not needed: the agent scales its own inputs "
                "(agent.standardize_inputs). Remove it. Its statistics would not be saved with the "
                "policy, so evaluation and later use would see other inputs than training did."
            )
        env = env.env


def open_checked(
    make_env: Callable[[], gymnasium.Env],
    options: Options,
    masks: MaskSetting,
    is_alone: Callable[[gymnasium.Env], bool],
) -> tuple[gymnasium.Env, Interface]:
    """For one that `is_alone` in training, also find out whether a copy can be open beside it."""
    env = make_env()
    try:
        interface = inspect(env, options, masks)
    except BaseException:
        env.close()
        raise
    if not is_alone(env) or _works_beside_another(env, make_env, options, masks):
        return env, interface
    with suppress(Exception):
        env.close()
    return make_env(), replace(interface, one_at_a_time=True)


def _works_beside_another(
    env: gymnasium.Env, make_env: Callable[[], gymnasium.Env], options: Options, masks: MaskSetting
) -> bool:
    try:
        with make_env() as other:
            if other.unwrapped is env.unwrapped:
                return False
            inspect(other, options, masks)
        inspect(
            env, options, masks
        )  # closing the other may have ended a connection that they share
    except BadInput:
        return False
    return True
