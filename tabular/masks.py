"""Reading which actions are legal from a Gymnasium environment, for tabular and deep agents."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium
import numpy as np
from numpy.typing import NDArray

KEY, METHOD = "action_mask", "action_masks"

MaskSetting = Literal["auto"] | bool
Source = Literal["observation", "method", "info"]
_PLACES = {
    "observation": f"observation[{KEY!r}]",
    "method": f"{METHOD}()",
    "info": f"info[{KEY!r}]",
}


class MaskError(ValueError):
    """An action mask is missing or cannot be obeyed."""


@dataclass(frozen=True)
class MaskReader:
    """Call it straight after `reset` or `step`, with what they returned."""

    source: Source
    actions: int
    convert: Callable[[Any], Any] | None = None  # from the environment's form of a mask

    def __call__(
        self, env: gymnasium.Env, observation: Any, info: Any, terminated: bool = False
    ) -> NDArray[np.bool_]:
        """A new array [actions], True for the legal ones.

        Nothing is chosen or bootstrapped in a terminal state, so its mask is not even read.
        """
        if terminated:
            return np.ones(self.actions, np.bool_)
        place = _PLACES[self.source]
        if self.source == "method":
            given = env.get_wrapper_attr(METHOD)
            return self._checked(given() if callable(given) else given)
        holder = info if self.source == "info" else observation
        if not _has_key(holder):
            raise MaskError(f"{place} is missing. Every state that is not terminal needs its mask.")
        return self._checked(holder[KEY])

    def _checked(self, given: Any) -> NDArray[np.bool_]:
        mask = self.convert(given) if self.convert else given
        return as_mask(mask, self.actions, _PLACES[self.source])


def as_mask(given: Any, actions: int, name: str = "The action mask") -> NDArray[np.bool_]:
    """Check the mask of a state in which an action is needed, and give it as booleans."""
    if (
        isinstance(given, np.ndarray)
        and (given.dtype, given.shape) == (bool, (actions,))
        and given.any()
    ):
        return given.copy()
    values = np.asarray(given, None if isinstance(given, np.ndarray) else object).ravel()
    if len(values) != actions:
        raise MaskError(f"{name} has length {len(values)}, but there are {actions} actions.")
    mask = values == 1
    legal = np.count_nonzero(mask)
    if legal + np.count_nonzero(values == 0) != actions:
        raise MaskError(f"{name} must hold 1 for each legal action and 0 for the others: {given}.")
    if not legal:
        raise MaskError(
            f"{name} allows no action in a state that is not terminal. If the episode is over "
            "there, step must return terminated=True."
        )
    return mask


def find_mask(
    env: gymnasium.Env,
    observation: Any,
    info: Any,
    setting: MaskSetting = "auto",
    actions: int | None = None,
    convert: Callable[[Any], Any] | None = None,
) -> MaskReader | None:
    """How to read the masks of an environment that has just been reset, or None to use none.

    A mask in the observation comes first, then the method, then `info`. `actions` is the length
    that a mask must have, and by default the size of a Discrete action space.
    """
    found: dict[Source, bool] = {
        "observation": in_observation(env.observation_space),
        "method": env.has_wrapper_attr(METHOD),
        "info": _has_key(info),
    }
    source = next((source for source in found if found[source]), None)
    if source is None and setting is True:
        raise MaskError(
            f"action_mask is true, but the environment has no {_PLACES['info']} at reset, no "
            f"{METHOD}() and no {KEY} in a Dict observation."
        )
    if source is None or not wants_mask(env, setting):
        return None
    reader = MaskReader(source, actions or int(env.action_space.n), convert)  # type: ignore[attr-defined]
    reader(env, observation, info)
    return reader


def wants_mask(env: gymnasium.Env, setting: MaskSetting) -> bool:
    """Whether a mask is to be used, if the environment turns out to have one."""
    check_setting(setting)
    return not _table_allows_everything(env.unwrapped) if setting == "auto" else setting


def check_setting(setting: MaskSetting) -> None:
    if not (isinstance(setting, bool) or setting == "auto"):
        raise MaskError(f"action_mask is {setting!r}, but must be 'auto', True or False.")


def in_observation(space: gymnasium.Space) -> bool:
    return isinstance(space, gymnasium.spaces.Dict) and KEY in space.spaces


def _has_key(holder: Any) -> bool:
    return isinstance(holder, Mapping) and KEY in holder


def _table_allows_everything(env: Any) -> bool:
    """Whether a toy-text table, `P[state][action]`, has outcomes for every action everywhere.

    Taxi's does. Its mask only says which actions are of use, and its scores are known without it.
    """
    try:
        rows = list(env.P.values() if isinstance(env.P, Mapping) else env.P)
        return bool(rows) and all(
            len(row[action][0]) == 4 for row in rows for action in range(env.action_space.n)
        )
    except (AttributeError, LookupError, TypeError):  # no table, a gap in it, or some other P
        return False
