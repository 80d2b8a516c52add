"""Compiling with Numba, and a cache that follows every source file."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's memory manager a step pays nothing for reference counts. In return, compiled
# code may index and slice arrays, but not create them.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

_sources = sorted(Path(__file__).parent.glob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _sources)).hexdigest()[:12]


def compiled(function: Function) -> Function:
    """Let compiled loops call, and inline, `function`. To Python it is unchanged."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def entry_point(function: Function, rule: Callable[..., Any] | None = None) -> Function:
    """Compile a function that Python calls, on first use, and keep it on disk.

    Numba notices edits to the function's own file only, and files every closure of one function
    together. Putting the rule and the package's digest in the name solves both. A rule from
    outside the package is not covered by the digest, so its loop is not kept.
    """
    function.__qualname__ = "_".join([function.__name__, rule.__name__ if rule else "", _DIGEST])
    cache = rule is None or rule.__module__.startswith(f"{__package__}.")
    return cast(Function, numba.njit(cache=cache, **_OPTIONS)(function))


def specialised(function: Function, *example: Any) -> Function:
    """An entry point for arguments of exactly the example's types, which it does not check.

    Finding the types of an agent's many arrays takes longer than a step of most environments.
    """
    if not is_jitted(function):  # NUMBA_DISABLE_JIT=1
        return function
    return cast(Any, function).compile(tuple(map(numba.typeof, example)))
