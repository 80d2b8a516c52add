"""Saving and restoring what a user's object remembers, without a pickle.

An object with `state_dict` and `load_state_dict` says itself what that is. Otherwise, and for a
PyTorch module besides, it is the attributes that hold plain data.
"""

import json
import random
import sys
from collections import deque
from contextlib import suppress
from dataclasses import is_dataclass
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}


class _NotPlainData(Exception):
    pass


def snapshot(thing: Any) -> dict[str, Any]:
    """A copy of the state, as arrays. A function has none."""
    arrays: list[np.ndarray] = []
    fields = {}
    for name, value in _attributes(thing).items():
        with suppress(_NotPlainData, RecursionError):
            fields[name] = _encode(value, arrays)
    own = _encode(thing.state_dict(), arrays) if _saves_itself(thing) else None
    text = json.dumps({"attributes": fields, "state_dict": own})
    return {"json": np.frombuffer(text.encode(), np.uint8), "arrays": arrays}


def restore(thing: Any, state: dict[str, Any]) -> None:
    content, arrays = json.loads(state["json"].tobytes()), state["arrays"]
    if content["state_dict"] is not None:
        thing.load_state_dict(_decode(content["state_dict"], arrays, None))
    for name, encoded in content["attributes"].items():
        vars(thing)[name] = _decode(encoded, arrays, vars(thing).get(name))


def _saves_itself(thing: Any) -> bool:
    return hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")


def _attributes(thing: Any) -> dict[str, Any]:
    if isinstance(thing, FunctionType | MethodType | type):
        return {}
    torch, attributes = sys.modules.get("torch"), getattr(thing, "__dict__", {})
    if torch and isinstance(thing, torch.nn.Module):
        internal = vars(torch.nn.Module())
        return {name: value for name, value in attributes.items() if name not in internal}
    return {} if _saves_itself(thing) else attributes


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """A JSON value. All but the simplest are `[kind, content]`."""
    torch = sys.modules.get("torch")
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return ["number", [value.dtype.name, value.item()]]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays.append(value.copy())
        return ["array", len(arrays) - 1]
    if torch and isinstance(value, torch.Tensor):
        data = value.detach().cpu()
        arrays.append((data.float() if data.dtype == torch.bfloat16 else data).numpy().copy())
        return ["tensor", [len(arrays) - 1, str(data.dtype).removeprefix("torch.")]]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if isinstance(value, dict):
        return ["dict", [[_encode(k, arrays), _encode(v, arrays)] for k, v in value.items()]]
    if type(value) in _COLLECTIONS.values():
        return [type(value).__name__, [_encode(item, arrays) for item in value]]
    if isinstance(value, np.random.Generator):
        return ["generator", _encode(value.bit_generator.state, arrays)]
    if isinstance(value, random.Random):
        return ["random", _encode(value.getstate(), arrays)]
    if _saves_itself(value) or is_dataclass(value) or isinstance(value, SimpleNamespace):
        return ["object", _encode(snapshot(value), arrays)]
    raise _NotPlainData(f"a {type(value).__name__} cannot be saved")


def _decode(encoded: Any, arrays: list[np.ndarray], now: Any) -> Any:
    """`now` is the present value. It is refilled where possible, so a Counter stays a Counter."""
    if not isinstance(encoded, list):
        return encoded
    kind, content = encoded
    match kind:
        case "number":
            return np.dtype(content[0]).type(content[1])
        case "array":
            return arrays[content].copy()
        case "tensor":
            return _tensor(arrays[content[0]], content[1], now)
        case "bytes":
            return bytes.fromhex(content)
        case "dict":
            filled = now if isinstance(now, dict) else {}
            keys = [_decode(key, arrays, None) for key, _ in content]
            values = [
                _decode(value, arrays, filled.get(key))
                for key, (_, value) in zip(keys, content, strict=True)
            ]
            filled.clear()
            for key, value in zip(keys, values, strict=True):
                filled[key] = value
            return filled
        case "generator":
            generator = now or np.random.default_rng()
            generator.bit_generator.state = _decode(content, arrays, None)
            return generator
        case "random":
            generator = now or random.Random()
            generator.setstate(_decode(content, arrays, None))
            return generator
        case "object":
            now = SimpleNamespace() if now is None else now
            restore(now, _decode(content, arrays, None))
            return now
    items = [_decode(item, arrays, None) for item in content]
    if isinstance(now, list | deque):
        now.clear()
        now.extend(items)
        return now
    return _COLLECTIONS[kind](items)


def _tensor(array: np.ndarray, dtype: str, now: Any) -> Any:
    import torch

    tensor = torch.from_numpy(array.copy()).to(getattr(torch, dtype))
    if not isinstance(now, torch.Tensor):
        return tensor
    if (now.shape, now.dtype) != (tensor.shape, tensor.dtype):
        return tensor.to(now.device)
    now.detach().copy_(tensor)  # in place, because a recorded update holds its address
    return now
