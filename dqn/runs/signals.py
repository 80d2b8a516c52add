"""Turning Ctrl-C and a scheduler's signals into a request to stop at the next whole step."""

import signal
import threading
import time
from contextlib import ExitStack
from types import FrameType
from typing import Any, NoReturn, Self

from dqn import watchdog
from dqn.errors import Interrupted
from dqn.text import discard_stalled_output

NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")  # Windows has the first two
# These two end the process at once when they come again, later than a wrapper's echo would.
ECHO_SECONDS: dict[int, float] = {signal.SIGINT: 0.05, signal.SIGTERM: watchdog.ECHO_SECONDS}


class StopRequest:
    def __init__(self) -> None:
        self.received: dict[int, float] = {}  # when each signal first came
        self._previous: dict[int, Any] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._cleanup.enter_context(watchdog.ending_on_second_sigterm())
            for number in (getattr(signal, name) for name in NAMES if hasattr(signal, name)):
                if not (number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
                    self._previous[number] = signal.signal(number, self._receive)  # unless nohup
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()
        for number, handler in self._previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        if number not in self.received:
            self.received[number] = now
            discard_stalled_output()
        elif number in ECHO_SECONDS and now - self.received[number] > ECHO_SECONDS[number]:
            raise Interrupted(number)

    def pass_on(self, run: Any = None) -> NoReturn:
        """After saving, let the earlier handlers have their turn: a launcher's requeues the job."""
        for number in self.received:
            handler = self._previous[number]
            if callable(handler) and handler is not signal.default_int_handler:
                handler(number, None)
        raise Interrupted(next(iter(self.received), signal.SIGINT), run)
