"""Ending a benchmark with the line that brings an optional install, before it has done any work."""

from importlib.util import find_spec


def require(packages, *modules):
    if missing := [module for module in modules if not find_spec(module)]:
        raise SystemExit(f"This needs {', '.join(missing)}: pip install {packages}")
