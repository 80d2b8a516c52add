"""Simulators in other processes. `python -m dqn.envs.workers` is such a process.

It is not a child of `multiprocessing`, which would run the user's script again, and cannot take
a notebook's classes.
"""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import cloudpickle

from dqn.envs.simulators import Recipe, Simulators
from dqn.errors import BadInput, RunFailed
from dqn.watchdog import withheld_from_forks

STARTING_SECONDS = 60  # the least that a worker gets for its imports
CLOSING_SECONDS = 3


class WorkerFailed(RunFailed):
    """An environment raised, died or hung in its worker."""


class Worker:
    """`send` a call of one of `Simulators`' methods, and later `receive` its result."""

    def __init__(self, recipe: Recipe, timeout: float) -> None:
        try:
            self._recipe = cloudpickle.dumps(recipe)
        except Exception as error:
            raise BadInput(
                f"env_workers needs an env that can be sent to another process, and this one "
                f"cannot: {error}. Let its function open what it needs."
            ) from None
        self._timeout, self._directory = timeout, tempfile.TemporaryDirectory()
        self._last_words = Path(self._directory.name, "traceback")
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        path = {"PYTHONPATH": os.pathsep.join(entry or os.curdir for entry in sys.path)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(self._last_words), str(timeout)],
            env=one_thread | os.environ | path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the run, which needs its workers to save
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def send(self, method: str, *arguments: Any) -> None:
        assert self._process.stdin is not None
        recipe, self._recipe = self._recipe, b""
        with suppress(OSError):  # it has died, as `receive` will say
            if recipe:
                _write(self._process.stdin, recipe)
            _write(self._process.stdin, (method, arguments), quick=method == "step")

    def receive(self) -> Any:
        assert self._process.stdout is not None
        try:
            failure, result = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise WorkerFailed(self._cause_of_death()) from None
        if failure is None:
            return result
        error = BadInput(result) if failure == "refused" else WorkerFailed(result)
        raise error from (None if failure == "refused" else RuntimeError(failure))

    def _cause_of_death(self) -> str:
        code = self._process.wait()
        words = self._last_words.read_text(errors="replace") if self._last_words.exists() else ""
        # The main thread comes last, and its innermost frame first.
        frames = [line.strip() for line in words.rpartition("first):")[2].splitlines()]
        place = next((f", at {frame}" for frame in frames if frame.startswith("File")), "")
        if words.startswith("Timeout"):
            return (
                f"An environment hung in its worker{place}. It was stopped after "
                f"env_worker_timeout={self._timeout:g} seconds."
            )
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        return f"An environment's worker {how}{place}."

    def dismiss(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()

    def wait(self, deadline: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(deadline - time.monotonic(), 0))
        self._process.kill()
        _end_group(self._process.pid)
        self._process.wait()
        assert self._process.stdout is not None
        self._process.stdout.close()
        self._directory.cleanup()


def close_all(workers: list[Worker]) -> None:
    for worker in workers:
        worker.dismiss()
    deadline = time.monotonic() + CLOSING_SECONDS
    for worker in workers:
        worker.wait(deadline)


def _end_group(leader: int) -> None:
    """With the worker goes whatever its environments have started."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def _write(pipe: IO[bytes], message: Any, quick: bool = False) -> None:
    # A step's messages hold none of the user's classes, and need no cloudpickle.
    pipe.write((pickle if quick else cloudpickle).dumps(message))
    pipe.flush()


def _serve(last_words: IO[str], timeout: float) -> None:
    # The pipes move aside, so that an environment can print.
    requests, replies = (os.fdopen(os.dup(fd), mode) for fd, mode in ((0, "rb"), (1, "wb")))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path.append(str(Path.cwd()))  # where the user's modules were found
    simulators = None
    reply: tuple[str | None, Any]  # what went wrong, if anything, and the result or the message
    # A child that an environment forks would keep the pipe open after this process has died.
    with suppress(EOFError, BrokenPipeError), withheld_from_forks(replies.fileno()):
        recipe = pickle.load(requests)
        while True:
            request = pickle.load(requests)
            # This watchdog needs no lock of the interpreter's, so it ends a hang in C code too.
            allowed = timeout if simulators else max(timeout, STARTING_SECONDS)
            faulthandler.dump_traceback_later(allowed, file=last_words, exit=True)
            try:
                simulators = simulators or Simulators(pickle.loads(recipe))
                reply = None, getattr(simulators, request[0])(*request[1])
            except BadInput as error:
                reply = "refused", str(error)
            except BaseException as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                cause = f"{error!r} ({Path(place.filename).name}, line {place.lineno})"
                reply = traceback.format_exc(), f"An environment raised {cause} in its worker."
            faulthandler.cancel_dump_traceback_later()
            _write(replies, reply, quick=request[0] == "step")
    if simulators:
        simulators.close()


def _leave_with(parent: int) -> None:
    """An idle worker notices that its pipe has closed. A busy one does not."""
    while os.getppid() == parent:
        time.sleep(0.5)
    time.sleep(CLOSING_SECONDS)
    _end_group(os.getpid())
    os._exit(1)


if __name__ == "__main__":
    for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"):  # a scheduler signals every process
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: None)
    threading.Thread(target=_leave_with, args=[os.getppid()], daemon=True).start()
    with Path(sys.argv[1]).open("w") as file:
        faulthandler.enable(file)
        _serve(file, float(sys.argv[2]))
