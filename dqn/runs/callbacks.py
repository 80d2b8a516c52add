"""Users' callbacks, and the event that they are given at each log point and evaluation."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from dqn import object_state
from dqn.errors import BadInput
from dqn.loops.evaluation import Outcome
from dqn.randomness import aside
from dqn.runs.board import Board
from dqn.training.base import Training
from dqn.training.policy import Policy

CALLBACK_STREAM = 4  # of random numbers, after training's, the evaluation's and the video's


@dataclass(frozen=True)
class Event:
    step: int
    metrics: dict[str, float]  # the values that have just been logged, by their tags
    evaluation: list[Outcome] | None  # its episodes, or None at a log point
    training: Training = field(repr=False)
    _board: Board = field(repr=False)
    _stop: Callable[[], None] = field(repr=False)

    @property
    def policy(self) -> Policy:
        return self.training.policy

    def log(self, tag: str, number: Any) -> None:
        """Add a point at this step to the TensorBoard curve `tag`."""
        _check_tag(tag)
        # NumPy's and PyTorch's single numbers
        value = number.item() if getattr(number, "shape", None) in ((), (1,)) else number
        if not isinstance(value, Real):
            shape = getattr(number, "shape", None)
            found = f"has the shape {tuple(shape)}" if shape else f"is a {type(value).__name__}"
            raise BadInput(f"event.log({tag!r}, …) takes one number, and its value {found}.")
        self._board.scalars(self.step, {tag: float(value)})

    def log_gif(self, tag: str, film: bytes) -> None:
        """Show the content of a GIF file among TensorBoard's images."""
        _check_tag(tag)
        if not isinstance(film, bytes) or len(film) < 10 or not film.startswith(b"GIF8"):
            raise BadInput(f"event.log_gif({tag!r}, …) takes the bytes of a GIF file.")
        self._board.gif(self.step, tag, film)

    def stop(self) -> None:
        """Make this step the run's last. The run saves, evaluates and finishes."""
        self._stop()


def _check_tag(tag: Any) -> None:
    if not isinstance(tag, str) or not tag:
        raise BadInput(f"A tag should be text, such as 'mine/metric', and not {tag!r}.")


Callback = Callable[[Event], object]


def as_list(callbacks: Iterable[Callback] | Callback | None) -> list[Callback]:
    many = isinstance(callbacks, Iterable) and not callable(callbacks)
    listed: list[Any] = [] if callbacks is None else list(callbacks) if many else [callbacks]  # type: ignore[arg-type]
    for callback in listed:
        if inspect.isclass(callback):
            name = callback.__name__
            raise BadInput(f"callbacks holds the class {name}. Give an instance: {name}().")
        if not callable(callback):
            raise BadInput(f"callbacks should be a list of functions, and holds {callback!r}.")
    return listed


class Callbacks:
    def __init__(self, callbacks: list[Callback], saved: dict[str, Any]) -> None:
        """`saved` is what `state_dict` gave. Each state goes to the callback of the same class."""
        self._callbacks, self._saved = callbacks, saved
        # Setting the random streams aside takes longer than a tabular run's log point.
        self._at_log_points = [c for c in callbacks if not getattr(c, "evaluations_only", False)]
        self._objects: dict[str, Any] = {}
        seen: Counter[str] = Counter()
        for callback in callbacks:
            owner = callback.__self__ if inspect.ismethod(callback) else callback
            if hasattr(owner, "state_dict") or (
                hasattr(owner, "__dict__") and not inspect.isfunction(owner)
            ):
                seen[kind := type(owner).__name__] += 1
                self._objects[f"{kind}-{seen[kind]}"] = owner
        for name in self._objects.keys() & saved.keys():
            object_state.restore(self._objects[name], saved[name])
        self.state_dict()  # fails now if it would at the first save

    def state_dict(self) -> dict[str, Any]:
        """The states of callbacks that this process was not given are kept for a later one."""
        return self._saved | {name: object_state.snapshot(o) for name, o in self._objects.items()}

    def call(self, event: Event) -> None:
        is_evaluation = event.evaluation is not None
        if callbacks := self._callbacks if is_evaluation else self._at_log_points:
            key = [CALLBACK_STREAM, event.step, int(is_evaluation)]
            seed = np.random.SeedSequence(event.training.config.seed, spawn_key=key)
            with aside(int(seed.generate_state(1)[0])):
                for callback in callbacks:
                    callback(event)
