"""What an environment takes and gives, as plain data, so that a policy loads without it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from tabular.masks import Source

USABLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
MOST_BOUNDS = 64  # a table over more numbers than these would be too large

Path = tuple[Any, ...]  # the keys and indexes that lead to a part of an observation


@dataclass(frozen=True)
class Interface:
    observation: Space
    action: Space
    mask: Source | None = None  # where the action masks come from
    uses_global_randomness: bool = False
    one_at_a_time: bool = False  # a second copy cannot be opened

    def as_data(self) -> dict[str, Any]:
        data = {field.name: getattr(self, field.name) for field in fields(self)}
        return data | {"observation": _describe(self.observation), "action": _describe(self.action)}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Interface":
        rebuilt: dict[str, Any] = {name: _rebuild(data[name]) for name in ("observation", "action")}
        return cls(**data | rebuilt)


def leaves(space: Space, path: Path = ()) -> Iterator[tuple[Path, Space]]:
    """The innermost spaces of a nest of Dicts and Tuples, in order."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def name_of(path: Path) -> str:
    return ".".join(map(str, path))


def pick(observation: Any, path: Path) -> Any:
    for key in path:
        observation = observation[key]
    return observation


def _describe(space: Space) -> dict[str, Any]:
    match space:
        case spaces.Box():  # the bounds matter only as the scale of pixels, and to a table
            high = None if space.dtype.kind == "f" else int(space.high.max())
            data: dict[str, Any] = {"type": "Box", "shape": space.shape, "dtype": str(space.dtype)}
            data["high"] = high
            if high is not None and space.high.size <= MOST_BOUNDS:
                data["bounds"] = [space.low.tolist(), space.high.tolist()]
            return data
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {
                "type": "MultiDiscrete",
                "n": space.nvec.tolist(),
                "start": space.start.tolist(),
                "dtype": str(space.dtype),
            }
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "shape": space.shape}
        case spaces.Tuple():
            return {"type": "Tuple", "parts": [_describe(part) for part in space]}
        case spaces.Dict():
            return {
                "type": "Dict",
                "parts": [[_plain(key), _describe(p)] for key, p in space.items()],
            }
    return {"type": "Unused"}


def _plain(key: Any) -> Any:
    return key.item() if isinstance(key, np.generic) else key


def _rebuild(data: dict[str, Any]) -> Space:
    match data["type"]:
        case "Box":
            dtype = np.dtype(data["dtype"]).type
            low, high = (-np.inf, np.inf) if data["high"] is None else (0, max(data["high"], 1))
            if "bounds" in data:
                low, high = np.array(data["bounds"], dtype)
            return spaces.Box(low, high, tuple(data["shape"]), dtype)
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], data.get("dtype", "int64"), start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["shape"])
        case "Tuple":
            return spaces.Tuple([_rebuild(part) for part in data["parts"]])
        case "Dict":
            return spaces.Dict([(key, _rebuild(part)) for key, part in data["parts"]])
    return Space()
