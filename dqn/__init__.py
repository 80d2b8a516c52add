"""DQN and its family: `train`, `resume`, `load` and `evaluate`.

They are imported on first use, so that the command line starts without PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dqn.errors import BadInput, Interrupted, RunFailed

if TYPE_CHECKING:
    from dqn.app.api import evaluate, load, resume, train

__all__ = ["BadInput", "Interrupted", "RunFailed", "evaluate", "load", "resume", "train"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dqn' has no attribute {name!r}")
    return getattr(import_module("dqn.app.api"), name)
