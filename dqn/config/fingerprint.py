"""A hash of the user's own code, and of the functions, classes and values that it uses.

Only what the code reaches counts, so an edit elsewhere in its file changes nothing. A variable
that the code itself changes, such as a counter or a log, is state, and its value is left out.
"""

import ast
import dataclasses
import hashlib
import importlib
import importlib.util
import inspect
import sys
import sysconfig
from argparse import Namespace
from collections import ChainMap, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property, partial
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from omegaconf import Container, OmegaConf

from dqn.config import bytecode

_ROOT = Path(__file__).resolve().parents[2]
# Installed code counts by its name alone. This package has a hash of its own.
_LIBRARIES = (Path(sysconfig.get_path("stdlib")).resolve(), _ROOT / "dqn", _ROOT / "tabular")
_INSTALLED = {"site-packages", "dist-packages"}
_SCALARS = (type(None), Number, str, bytes, range, slice, PurePath, np.dtype, np.bool_)
_RECORDS = (Namespace, SimpleNamespace, gymnasium.Space)
_TORCH_STATE = ("training", "running_mean", "running_var", "num_batches_tracked")
_WHOLE = object()  # in place of a name: all of a container is state
_Step = tuple[Any, Any, Any]  # of a path such as `a.b.c`: the holder, the name and the value


def fingerprint(value: Any, seed: int) -> str:
    """The same in every process. A variable `seed` that holds the run's seed does not count."""
    state: dict[tuple[int, Any], Any] = {}
    _Walk(seed, state).hash(value)  # finds the state, some of it only after having counted it
    return _Walk(seed, state).hash(value)


def own_spec(env: str) -> EnvSpec | None:
    """The registration of an id, if it is the user's own or makes the user's own class."""
    module, _, env_id = env.rpartition(":")
    spec = gymnasium.registry.get(env_id)
    if spec is None:
        return None
    maker = spec.entry_point
    home = maker.partition(":")[0] if isinstance(maker, str) else getattr(maker, "__module__", "")
    if home.startswith("gymnasium."):  # users register variants of Gymnasium's environments
        listed = inspect.getsource(gymnasium.envs)
        return None if f'"{env_id}"' in listed else spec
    return spec if _is_own_module(home) or (module and _is_own_module(module)) else None


@cache
def _is_own_file(file: str | None) -> bool:
    """A notebook's code has no file."""
    if file is None:
        return True
    path = Path(file).resolve()
    if _INSTALLED & {*path.parts} or any(map(path.is_relative_to, _LIBRARIES)):
        return False
    return not any(map(_is_installed_package, path.parents))


@cache
def _is_installed_package(directory: Path) -> bool:
    """Outside site-packages too, as with `pip install --target`."""
    records = directory.parent.glob("*.dist-info/RECORD") if directory.name else ()
    line = f"\n{directory.name}/"
    return any(line in f"\n{record.read_text(errors='replace')}" for record in records)


def _in_any_process(key: Any) -> str:
    """A sort key. The order of a set of texts, and of what is built from one, varies."""
    return repr(key) if isinstance(key, str | int) else getattr(key, "__qualname__", "")


def _is_own_module(name: str) -> bool:
    """Nothing is imported to find that out."""
    package = name.partition(".")[0]
    if package in sys.modules:
        found = vars(sys.modules[package])
        file = found.get("__file__") or next(iter(found.get("__path__", ())), None)
    else:
        spec = importlib.util.find_spec(package)
        file = spec.origin if spec and spec.has_location else None
    return _is_own_file(file) if file else package not in sys.stdlib_module_names


def _is_own(code: Any) -> bool:
    if isinstance(code, FunctionType):
        return _is_own_file(code.__globals__.get("__file__"))
    methods = [member for member in vars(code).values() if isinstance(member, FunctionType)]
    return _is_own_module(code.__module__) or any(map(_is_own, methods))


def _members(value: Any) -> Mapping[Any, Any]:
    """A mapping's items or an object's attributes, read without running any of its code."""
    if isinstance(value, dict):
        return value
    if isinstance(value, ModuleType | type):
        return vars(value)
    if isinstance(value, Container):
        plain: Any = OmegaConf.to_container(value)
        return plain if isinstance(plain, dict) else dict(enumerate(plain))
    classes = type(value).__mro__
    slots = [n for cls in classes for n, m in vars(cls).items() if inspect.ismemberdescriptor(m)]
    found: dict[str, Any] = {name: getattr(value, name, None) for name in slots}
    found |= getattr(value, "__dict__", {})
    if "_parameters" in found and "_buffers" in found:  # a torch.nn.Module
        found |= found.pop("_parameters") | found.pop("_buffers") | found.pop("_modules")
        found = {name: member for name, member in found.items() if name not in _TORCH_STATE}
    cached = {n for cls in classes for n, m in vars(cls).items() if isinstance(m, cached_property)}
    return {name: member for name, member in found.items() if name not in cached}


def _definitions(file: str | None, name: str) -> list[str]:
    """The statements that give a module's variable its first value."""
    try:
        statements = _parsed(Path(file or "").read_bytes())
    except (OSError, SyntaxError, ValueError):
        return []
    return [
        ast.unparse(node)
        for node in statements
        if (isinstance(node, ast.Assign) and name in map(ast.unparse, node.targets))
        or (isinstance(node, ast.AnnAssign) and name == ast.unparse(node.target))
    ]


@cache
def _parsed(source: bytes) -> list[ast.stmt]:
    return ast.parse(source).body


class _Walk:
    def __init__(self, seed: int, state: dict[tuple[int, Any], Any]) -> None:
        self._seed = seed
        self._state = state  # by its holder's id and its name; the holder is kept alive
        self._seen: dict[int, tuple[Any, str]] = {}

    def hash(self, value: Any) -> str:
        if isinstance(value, Enum):
            return f"{value.name} {self.hash(value.value)}"
        if isinstance(value, _SCALARS):
            spec = own_spec(value) if isinstance(value, str) else None  # for `gymnasium.make`
            return repr(value) + (self.hash(spec) if spec else "")
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            try:
                text = " ".join([type(value).__name__, *map(self.hash, self._parts(value))])
            except Exception:  # no object is odd enough to stop a run
                text = type(value).__name__
            digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
            self._seen[id(value)] = value, digest
        return self._seen[id(value)][1]

    def _is_state(self, holder: Any, name: Any) -> bool:
        return (id(vars(holder) if isinstance(holder, ModuleType) else holder), name) in self._state

    def _parts(self, value: Any) -> Iterator[Any]:
        """The values that make `value` what it is."""
        if self._is_state(value, _WHOLE):
            return
        if isinstance(value, list | tuple | deque):
            yield from value
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.hash, sorted(value, key=_in_any_process)))
        elif isinstance(value, dict | Container):
            yield from self._settings(value)
        elif isinstance(value, CodeType):
            yield from bytecode.operations(value)
        elif isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, MethodType):
            self._find_state(value.__func__, [value.__self__], {})
            yield from (value.__func__, value.__self__)
        elif isinstance(value, partial):
            self._find_state(value.func, value.args, value.keywords)
            yield from (value.func, value.args, sorted(value.keywords.items()))
        elif isinstance(value, ModuleType):
            yield from self._settings(value) if _is_own_module(value.__name__) else [value.__name__]
        elif isinstance(value, type):
            yield from self._class(value)
        elif isinstance(value, EnvSpec):
            wrappers = value.additional_wrappers
            for maker in (value.entry_point, *(wrapper.entry_point for wrapper in wrappers)):
                yield load_env_creator(maker) if isinstance(maker, str) else maker
            yield value.kwargs, value.max_episode_steps, [wrapper.kwargs for wrapper in wrappers]
        elif hasattr(type(value), "__array__"):
            yield from _array(value)
        else:
            yield from self._object(value)

    def _settings(self, holder: Any) -> Iterator[Any]:
        """Its members, but for state and for what Python and its libraries keep there."""
        is_data = isinstance(holder, dict | Container)
        for name, member in sorted(_members(holder).items(), key=lambda m: _in_any_process(m[0])):
            internal = not is_data and name.startswith(("__", "_abc_")) and not callable(member)
            is_seed = isinstance(holder, Namespace) and self._is_seed(name, member)
            if not (internal or is_seed or self._is_state(holder, name)):
                yield from (name, member)

    def _is_seed(self, name: Any, value: Any) -> bool:
        return name == "seed" and isinstance(value, int | np.integer) and bool(value == self._seed)

    def _class(self, cls: type) -> Iterator[Any]:
        yield cls.__name__
        if _is_own(cls):
            # A stand-in for `self`: an assignment changes no class, but an append may.
            instance = {**ChainMap(*map(vars, cls.__mro__)), "__class__": cls}  # type: ignore[arg-type]
            for member in vars(cls).values():
                first = cls if isinstance(member, classmethod) else instance
                self._find_state(getattr(member, "__func__", member), [first], {})
            yield cls.__bases__
            yield from self._settings(cls)

    def _object(self, value: Any) -> Iterator[Any]:
        cls = type(value)
        yield cls
        if _is_own(cls) or dataclasses.is_dataclass(cls):
            for base in cls.__mro__:
                for name, member in vars(base).items():
                    if name not in ("__init__", "__post_init__"):
                        self._find_state(getattr(member, "fget", member), [value], {})
            yield from self._settings(value)
        elif isinstance(value, cached_property):
            yield value.func
        elif isinstance(value, property):
            yield value.fget, value.fset
        elif hasattr(value, "__wrapped__"):
            yield value.__wrapped__
        elif callable(value) and hasattr(value, "__name__"):  # a function that is not in Python
            yield value.__name__
        elif callable(value) or isinstance(value, _RECORDS):
            yield from self._settings(value)
        # Any other object of a library, such as a file, a logger or a generator, is state.

    def _function(self, function: FunctionType) -> Iterator[Any]:
        if not _is_own(function):
            yield function.__qualname__
            if hasattr(function, "__wrapped__"):
                yield function.__wrapped__
            else:
                yield [cell.cell_contents for cell in function.__closure__ or ()]
            return
        self._find_state(function, [], {})
        yield function.__code__
        for name, value in _defaults(function).items():
            yield "seed" if self._is_seed(name, value) else value
        for code in bytecode.nested(function.__code__):
            for use in bytecode.uses(code):
                steps = _follow(use, function, {})
                if self._leads_to_state(use, steps):
                    file = function.__globals__.get("__file__")
                    yield from _definitions(file, use.path[0]) if use.is_global else ()
                elif steps and not use.path[0].startswith("__"):
                    _, name, value = steps[-1]
                    yield "seed" if self._is_seed(name, value) else value
            for name in bytecode.imports(code):
                yield from self._imported(name, function)

    def _leads_to_state(self, use: bytecode.Use, steps: list[_Step]) -> bool:
        if not steps:
            return use.assigns
        unfollowed = use.path[len(steps) :][:1]  # an attribute or a key that is yet to be set
        places = [step[:2] for step in steps] + [(steps[-1][2], n) for n in (_WHOLE, *unfollowed)]
        return any(self._is_state(*place) for place in places)

    def _imported(self, name: str, function: FunctionType) -> Iterator[Any]:
        """What `function` uses of a module of the user's that it imports as it runs."""
        try:
            name = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
            if not _is_own_module(name):
                return
            module = importlib.import_module(name)
        except ImportError:
            return
        used = {name for code in bytecode.nested(function.__code__) for name in code.co_names}
        for name in sorted(used & vars(module).keys()):
            if not self._is_state(module, name):
                yield vars(module)[name]

    def _find_state(self, function: Any, args: Any, keywords: Mapping[str, Any]) -> None:
        """Note what `function` changes when it is called with these arguments."""
        function = inspect.unwrap(function) if isinstance(function, FunctionType) else None
        if not isinstance(function, FunctionType) or not _is_own(function):
            return
        code = function.__code__
        positional = dict(zip(code.co_varnames[: code.co_argcount], args, strict=False))
        given = _defaults(function) | positional | dict(keywords)
        for inner in bytecode.nested(code):
            for use in bytecode.uses(inner):
                if use.assigns or use.changes:
                    for holder, name in _changed(use, function, given):
                        holder = vars(holder) if isinstance(holder, ModuleType) else holder
                        self._state[id(holder), name] = holder


def _defaults(function: FunctionType) -> dict[str, Any]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    return {name: p.default for name, p in parameters.items() if p.default is not p.empty}


def _changed(
    use: bytecode.Use, function: FunctionType, given: dict[str, Any]
) -> list[tuple[Any, Any]]:
    """The holder and the name of what `use` changes."""
    steps = _follow(use, function, given)
    if not steps:
        return [(function.__globals__, use.path[0])] if use.is_global and use.assigns else []
    (holder, name, value), unfollowed = steps[-1], use.path[len(steps) :]
    if unfollowed:  # an attribute or a key that is yet to be set
        is_set = len(unfollowed) == 1 and (use.assigns or isinstance(value, dict))
        return [(value, unfollowed[0])] if is_set else []
    if use.assigns:
        return [(holder, name)]
    # `torch.add` changes nothing, and the methods of the user's own class show what they change.
    is_data = isinstance(value, list | dict | set | deque) or hasattr(type(value), "__array__")
    return [(holder, name), (value, _WHOLE)] if is_data else []


def _follow(use: bytecode.Use, function: FunctionType, given: dict[str, Any]) -> list[_Step]:
    """The steps of a path, as far as it can be followed."""
    root = use.path[0]
    steps: list[_Step] = []
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    with suppress(KeyError, ValueError):  # a built-in, a local, or a variable without a value
        if use.is_global:
            steps.append((function.__globals__, root, function.__globals__[root]))
        elif root in cells:
            steps.append((cells[root], root, cells[root].cell_contents))
        else:
            steps.append((given, root, given[root]))
    for name in use.path[1:] if steps else ():
        holder = steps[-1][2]
        is_library = isinstance(holder, ModuleType) and not _is_own_module(holder.__name__)
        if is_library or name not in (members := _members(holder)):
            break
        steps.append((holder, name, members[name]))
    return steps


def _array(value: Any) -> Iterator[Any]:
    yield tuple(value.shape)
    if type(value).__name__ == "Parameter":  # weights are drawn at random, and then trained
        return
    array = np.asarray(value.detach().cpu().double() if hasattr(value, "detach") else value)
    if array.dtype.hasobject:
        yield array.tolist()
    else:
        yield str(array.dtype), hashlib.sha256(array.tobytes()).hexdigest()
