"""Saving and restoring what a user's object remembers, without a pickle.

An object with `state_dict` and `load_state_dict` says itself what that is. Otherwise, and for a
PyTorch module besides, it is the attributes that hold plain data, or objects from its own module.
"""

import json
import random
import sys
from collections import Counter, defaultdict, deque
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from itertools import zip_longest
from logging import Logger
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_CODE = (FunctionType, BuiltinFunctionType, MethodType, ModuleType, partial, type, np.ufunc)
_UNCHANGING = (*_CODE, Enum, PurePath, Logger, range, np.dtype)


class _NotPlainData(Exception):
    pass


def snapshot(thing: Any) -> dict[str, Any]:
    """A copy of the state as arrays, and the names of the attributes that it lacks."""
    encoder = _Encoder(type(thing).__module__)
    text = json.dumps(encoder.fields(thing))
    data = np.frombuffer(text.encode(), np.uint8)
    return {"json": data, "arrays": encoder.arrays, "unsaved": encoder.unsaved}


def restore(thing: Any, state: dict[str, Any], undo: bool = False) -> None:
    """Into the containers and tensors that are there, so that what refers to them stays valid.

    To `undo` is also to delete the attributes that have been made since.
    """
    decoder = _Decoder(state["arrays"], type(thing).__module__, undo)
    decoder.fill(thing, json.loads(state["json"].tobytes()))


def tensors_of(thing: Any) -> list[Any]:
    """The tensors that a snapshot would copy, live."""
    encoder = _Encoder(type(thing).__module__)
    encoder.fields(thing)
    return encoder.tensors


def _saves_itself(thing: Any) -> bool:
    return hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")


def _attributes(thing: Any) -> dict[str, Any]:
    torch, attributes = sys.modules.get("torch"), getattr(thing, "__dict__", {})
    if torch and isinstance(thing, torch.nn.Module):
        internal = vars(torch.nn.Module())
        return {name: value for name, value in attributes.items() if name not in internal}
    return {} if isinstance(thing, _CODE) or _saves_itself(thing) else attributes


class _Encoder:
    """To JSON values. All but the simplest are `[kind, content]`."""

    def __init__(self, module: str) -> None:
        self._module, self._open = module, set[int]()
        self.arrays: list[np.ndarray] = []
        self.tensors: list[Any] = []
        self.unsaved: list[str] = []

    def fields(self, thing: Any) -> dict[str, Any]:
        self._open.add(id(thing))
        attributes = {}
        for name, value in _attributes(thing).items():
            try:
                attributes[name] = self._encode(value)
            except (_NotPlainData, RecursionError):
                attributes[name] = ["kept", None]
                self.unsaved.append(name)
        self._open.remove(id(thing))
        own = self._encode(thing.state_dict()) if _saves_itself(thing) else None
        return {"class": type(thing).__qualname__, "attributes": attributes, "state_dict": own}

    def _encode(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if value is None or type(value) in (bool, int, float, str):
            return value
        unchanging = (*_UNCHANGING, *((torch.dtype, torch.device) if torch else ()))
        if isinstance(value, unchanging) or id(value) in self._open:
            return ["kept", None]
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return ["number", [value.dtype.name, value.item()]]
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            self.arrays.append(value.copy())
            return ["array", len(self.arrays) - 1]
        if torch and isinstance(value, torch.Tensor):
            self.tensors.append(data := value.detach())
            exact = data.float() if data.dtype == torch.bfloat16 else data
            self.arrays.append(exact.cpu().numpy().copy())
            return ["tensor", [len(self.arrays) - 1, str(data.dtype)[6:], data.is_cuda]]
        if isinstance(value, bytes):
            return ["bytes", value.hex()]
        if isinstance(value, dict):
            items = [[self._encode(key), self._encode(item)] for key, item in value.items()]
            return ["Counter" if isinstance(value, Counter) else "dict", items]
        if isinstance(value, list | tuple | set | frozenset | deque):
            kind = next(name for name, kind in _COLLECTIONS.items() if isinstance(value, kind))
            return [kind, [self._encode(item) for item in value]]
        if isinstance(value, np.random.Generator):
            return ["generator", self._encode(value.bit_generator.state)]
        if isinstance(value, random.Random):
            return ["random", self._encode(value.getstate())]
        is_record = is_dataclass(value) or isinstance(value, SimpleNamespace)
        is_own = type(value).__module__ == self._module
        if _saves_itself(value) or ((is_record or is_own) and hasattr(value, "__dict__")):
            return ["object", self.fields(value)]
        raise _NotPlainData


class _Decoder:
    def __init__(self, arrays: list[np.ndarray], module: str, undo: bool) -> None:
        self._arrays, self._module, self._undo = arrays, module, undo

    def fill(self, thing: Any, fields: dict[str, Any]) -> Any:
        if fields["state_dict"] is not None:
            thing.load_state_dict(self._decode(fields["state_dict"], None))
        for name in _attributes(thing).keys() - fields["attributes"].keys() if self._undo else ():
            del vars(thing)[name]
        for name, encoded in fields["attributes"].items():
            if encoded != ["kept", None]:
                vars(thing)[name] = self._decode(encoded, vars(thing).get(name))
        return thing

    def _decode(self, encoded: Any, now: Any) -> Any:
        """`now` is the present value, if there is one."""
        if not isinstance(encoded, list):
            return encoded
        kind, content = encoded
        match kind:
            case "kept":
                return now
            case "number":
                return np.dtype(content[0]).type(content[1])
            case "array":
                return self._arrays[content].copy()
            case "tensor":
                return _tensor(self._arrays[content[0]], content[1], content[2], now)
            case "bytes":
                return bytes.fromhex(content)
            case "dict" | "Counter":
                blank = Counter[Any]() if kind == "Counter" else {}
                return self._dict(content, now if isinstance(now, dict) else blank)
            case "generator":
                generator = now or np.random.default_rng()
                generator.bit_generator.state = self._decode(content, None)
                return generator
            case "random":
                generator = now or random.Random()
                generator.setstate(self._decode(content, None))
                return generator
            case "object":
                return self.fill(self._blank(content["class"]) if now is None else now, content)
        before = now if isinstance(now, list | tuple | deque) and len(now) == len(content) else ()
        items = [self._decode(item, old) for item, old in zip_longest(content, before)]
        if isinstance(now, list | deque):
            now.clear()
            now.extend(items)
            return now
        return getattr(now, "_make", _COLLECTIONS[kind])(items)  # a named tuple stays one

    def _dict(self, content: list[Any], filled: dict[Any, Any]) -> dict[Any, Any]:
        items = []
        for encoded, value in content:
            key = self._decode(encoded, None)
            has_one = key in filled or isinstance(filled, defaultdict)
            items.append((key, self._decode(value, filled[key] if has_one else None)))
        filled.clear()
        for key, value in items:
            filled[key] = value
        return filled

    def _blank(self, name: str) -> Any:
        """Only classes of the object's own module are looked up, and none of their code runs."""
        kind = vars(sys.modules[self._module]).get(name)
        is_own = isinstance(kind, type) and kind.__module__ == self._module
        return object.__new__(kind) if is_own else SimpleNamespace()  # type: ignore[arg-type]


def _tensor(array: np.ndarray, dtype: str, was_on_gpu: bool, now: Any) -> Any:
    import torch

    tensor = torch.from_numpy(array.copy()).to(getattr(torch, dtype))
    if not isinstance(now, torch.Tensor):
        return tensor.cuda() if was_on_gpu and torch.cuda.is_initialized() else tensor
    if (now.shape, now.dtype) != (tensor.shape, tensor.dtype):
        return tensor.to(now.device)
    now.detach().copy_(tensor)  # in place, because a recorded update holds its address
    return now
