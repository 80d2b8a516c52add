"""A small second process that ends a first one, even one that hangs in C code.

A thread could not: it does not run while the hung code holds the interpreter's lock. This file is
also the second process's whole program, so it imports nothing of `dqn`.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

# Wrappers such as `timeout` pass a signal on to a process that has it already.
ECHO_SECONDS = 0.25
LEAVE_SECONDS = 3  # after a second SIGTERM, for the process to leave by itself
SAVE_SECONDS = 120  # for an orphan to save

if sys.platform == "win32":
    SAVE_AND_STOP = signal.SIGTERM  # it cannot be caught there, so nothing is saved
else:
    SAVE_AND_STOP = signal.SIGUSR1  # not SIGTERM, which a scheduler may have sent once already


@contextmanager
def ending_on_second_sigterm() -> Iterator[None]:
    """Kill this process if it outlasts a second SIGTERM. Only the main thread can ask for it."""
    with ExitStack() as cleanup:
        if sys.platform != "win32" and (pipe := _start(cleanup, "signals", os.getpid(), 0)):
            # Python writes each signal's number there at once, before any handler can run.
            os.set_blocking(pipe, False)
            cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(pipe))
        yield


@contextmanager
def ending_with_this_process(pid: int, save_seconds: float = SAVE_SECONDS) -> Iterator[None]:
    """If this process dies within the block, `pid` is told to save, and is killed if need be."""
    with ExitStack() as cleanup:
        _start(cleanup, "orphan", pid, save_seconds)
        yield


_withheld: set[int] = set()


@contextmanager
def withheld_from_forks(descriptor: int) -> Iterator[int]:
    """A forked child, such as a simulator's, must not hold our lock or write to our watchdog."""
    _withheld.add(descriptor)
    try:
        yield descriptor
    finally:
        _withheld.discard(descriptor)


def _start(cleanup: ExitStack, duty: str, pid: int, seconds: float) -> int | None:
    """The pipe to a new watchdog, or None if this machine has no process to spare."""
    try:
        watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, duty, str(pid), str(seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of the terminal's reach
        )
    except OSError:
        return None
    cleanup.enter_context(watchdog)
    cleanup.callback(watchdog.kill)
    assert watchdog.stdin is not None
    return cleanup.enter_context(withheld_from_forks(watchdog.stdin.fileno()))


def _after_fork() -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in _withheld:
        os.dup2(nowhere, descriptor, inheritable=False)
    os.close(nowhere)


def _watch_signals(pid: int) -> None:
    first = None
    while number := os.read(0, 1):
        if number[0] == signal.SIGTERM:
            first = first or time.monotonic()
            if time.monotonic() - first > ECHO_SECONDS:
                _kill_after(pid, LEAVE_SECONDS)
                return


def _watch_parent(pid: int, seconds: float) -> None:
    os.read(0, 1)  # returns when the parent is gone
    os.kill(pid, SAVE_AND_STOP)
    _kill_after(pid, seconds)


def _kill_after(pid: int, seconds: float) -> None:
    if sys.platform != "win32":
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            os.kill(pid, 0)  # raises once it has ended, long before its id can be reused
            time.sleep(0.05)
        os.kill(pid, signal.SIGKILL)


def _main(duty: str, pid: str, seconds: str) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"):  # Slurm signals all of a job
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    with suppress(OSError):
        if duty == "signals":
            _watch_signals(int(pid))
        else:
            _watch_parent(int(pid), float(seconds))


if __name__ == "__main__":
    _main(*sys.argv[1:])
elif sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
