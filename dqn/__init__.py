"""DQN and its family: `train`, `resume`, `load`, `evaluate`, `play`, `status` and `report`.

They are imported on first use, so that the command line starts without PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dqn.errors import BadInput, Interrupted, RunFailed

if TYPE_CHECKING:
    from dqn.app.api import evaluate, load, resume, train
    from dqn.app.report.api import report
    from dqn.app.status import status
    from dqn.app.video.play import play

__all__ = [
    "BadInput",
    "Interrupted",
    "RunFailed",
    "evaluate",
    "load",
    "play",
    "report",
    "resume",
    "status",
    "train",
]
_MODULES = {"play": "video.play", "report": "report.api", "status": "status"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dqn' has no attribute {name!r}")
    return getattr(import_module(f"dqn.app.{_MODULES.get(name, 'api')}"), name)
