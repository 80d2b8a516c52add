"""Checking an environment's first reset and step, so that a fault is refused before any work."""

import random
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from gymnasium.wrappers import NormalizeObservation

from dqn.envs.actions import Actions
from dqn.envs.observations import Encoder, Options
from dqn.envs.spaces import Interface, Path, name_of, pick
from dqn.errors import BadInput
from dqn.randomness import aside
from tabular.masks import MaskError, MaskSetting, find_mask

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
        before = _global_draws()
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
        except MaskError as error:
            raise BadInput(str(error)) from None
        draws = _global_draws() != before
    return Interface(interface.observation, interface.action, interface.mask, draws)


def _global_draws() -> tuple[Any, ...]:
    _, words, *place = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(words).tobytes(), place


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
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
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
        if np.dtype(space.dtype).kind in "biu" and not _are_whole(values, space):
            raise BadInput(
                f"{name} holds {values.dtype} values from {values.min():.3g} to "
                f"{values.max():.3g}, and its space is of {space.dtype}. Give whole numbers, such "
                "as pixels from 0 to 255, or declare the space with dtype=np.float32."
            )


def _are_whole(values: np.ndarray, space: Space) -> bool:
    with np.errstate(invalid="ignore"):
        survives = (values.astype(space.dtype) == values).all()
    if values.dtype.kind != "f" or not isinstance(space, spaces.Box) or values.ndim < 2:
        return bool(survives)
    # A picture of black and white alone may still have been divided by 255.
    return bool(survives) and not (space.high.max() == 255 and values.max() == 1)


def refuse_running_statistics(env: gymnasium.Env) -> None:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, NormalizeObservation) and env.update_running_mean:
            raise BadInput(
                "The NormalizeObservation wrapper is not needed: remove it, and set "
                "agent.standardize_inputs=true. Its statistics would not be saved with the policy, "
                "so evaluation and later use would see other inputs than training did."
            )
        env = env.env


def can_open_another(make_env: Callable[[], gymnasium.Env], first: gymnasium.Env) -> bool:
    """Whether an evaluation can have a copy of its own, while `first` stays open."""
    try:
        other = make_env()
    except BadInput:
        return False
    if other.unwrapped is first.unwrapped:
        return False
    try:
        with aside(0):
            other.reset(seed=0)
    except Exception:
        return False
    finally:
        other.close()
    return True
