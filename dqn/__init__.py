"""DQN and its family. README.md lists what these functions do.

They are imported on first use, so that the command line starts without PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dqn.errors import BadInput, Interrupted, RunFailed

if TYPE_CHECKING:
    from dqn.api import build, evaluate, load, resume, train
    from dqn.exporting.export import export
    from dqn.reports.report import report
    from dqn.reports.status import status
    from dqn.runs.callbacks import Event
    from dqn.runs.run import Run
    from dqn.video.play import play

__all__ = [
    "BadInput",
    "Event",
    "Interrupted",
    "Run",
    "RunFailed",
    "build",
    "evaluate",
    "export",
    "load",
    "play",
    "report",
    "resume",
    "status",
    "train",
]
_MODULES = {
    "Event": "runs.callbacks",
    "Run": "runs.run",
    "export": "exporting.export",
    "play": "video.play",
    "report": "reports.report",
    "status": "reports.status",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dqn' has no attribute {name!r}")
    return getattr(import_module(f"dqn.{_MODULES.get(name, 'api')}"), name)
