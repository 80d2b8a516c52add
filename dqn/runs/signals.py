"""Turning Ctrl-C and a scheduler's signals into a request to stop at the next whole step."""

import signal
import threading
import time
from types import FrameType
from typing import Any, NoReturn, Self

from dqn.errors import Interrupted

NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")  # Windows has the first two
ECHO_SECONDS = 0.05  # a wrapper that forwards Ctrl-C makes one key press arrive twice


class StopRequest:
    def __init__(self) -> None:
        self.received: list[int] = []
        self._ctrl_c: float | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in NAMES if hasattr(signal, name)):
                if not (number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
                    self._previous[number] = signal.signal(number, self._receive)  # unless nohup
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT:
            self._ctrl_c = self._ctrl_c or time.monotonic()
            if time.monotonic() - self._ctrl_c > ECHO_SECONDS:
                raise KeyboardInterrupt
        self.received.append(number)

    def pass_on(self) -> NoReturn:
        """After saving, let the earlier handlers have their turn: a launcher's requeues the job."""
        for number in dict.fromkeys(self.received):
            handler = self._previous[number]
            if callable(handler) and handler is not signal.default_int_handler:
                handler(number, None)
        raise Interrupted(self.received[0])
