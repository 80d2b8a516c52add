"""Gymnasium spaces as plain data, so that a policy loads without its environment."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from dqn.errors import BadInput


def describe(space: Space) -> dict[str, Any]:
    match space:
        case spaces.Box():  # the bounds matter only as the scale of pixels
            high = None if space.dtype.kind == "f" else int(space.high.max())
            return {"type": "Box", "shape": space.shape, "dtype": str(space.dtype), "high": high}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {
                "type": "MultiDiscrete",
                "n": space.nvec.tolist(),
                "start": space.start.tolist(),
            }
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "shape": space.shape}
        case spaces.Tuple():
            return {"type": "Tuple", "parts": [describe(part) for part in space]}
        case spaces.Dict():
            return {"type": "Dict", "parts": [[key, describe(part)] for key, part in space.items()]}
    raise BadInput(
        f"Observations of type {type(space).__name__} are not supported. Use Box, Discrete, "
        "MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
    )


def rebuild(data: dict[str, Any]) -> Space:
    match data["type"]:
        case "Box":
            low, high = (-np.inf, np.inf) if data["high"] is None else (0, max(data["high"], 1))
            return spaces.Box(low, high, tuple(data["shape"]), np.dtype(data["dtype"]).type)
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["shape"])
        case "Tuple":
            return spaces.Tuple([rebuild(part) for part in data["parts"]])
    return spaces.Dict([(key, rebuild(part)) for key, part in data["parts"]])


def discrete_actions(space: Space) -> spaces.Discrete:
    if not isinstance(space, spaces.Discrete):
        kind = "continuous" if isinstance(space, spaces.Box) else "not a single choice"
        raise BadInput(
            f"The actions {space} are {kind}. Value-based agents need a Discrete action space."
        )
    return space
