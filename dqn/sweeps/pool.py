"""Running jobs on this machine, each in a process of its own.

joblib's workers will not do: when one is killed, as for want of memory, it kills the others, and
on Ctrl-C it kills them all before they have saved.
"""

import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

from dqn import machine
from dqn.runs.catalog import read_entry
from dqn.runs.run import Run
from dqn.runs.signals import StopRequest
from dqn.sweeps.shares import Share
from dqn.sweeps.worker import mark

POLL_SECONDS = 0.05


def run_jobs(
    directories: Sequence[Path],
    shares: Sequence[Share],
    modules: Sequence[str],
    on_end: Callable[[Path], None] = lambda directory: None,
    to_log: bool = True,
) -> None:
    """After a signal, wait until every running job has saved, and pass the signal on."""
    waiting = deque(directories)
    running: dict[int, tuple[Path, subprocess.Popen]] = {}
    told = False
    with StopRequest() as stop:
        while running or (waiting and not stop.received):
            for slot, share in enumerate(shares):
                if slot not in running and waiting and not stop.received:
                    directory = waiting.popleft()
                    running[slot] = directory, _start(directory, share, modules, to_log)
            time.sleep(POLL_SECONDS)
            # On Windows this would kill them; there, Ctrl-C has reached them too.
            if stop.received and not told and sys.platform != "win32":
                told = True
                for _, process in running.values():
                    process.terminate()
            for slot, (directory, process) in list(running.items()):
                if process.poll() is not None:
                    del running[slot]
                    if not stop.received:
                        _note_death(directory, process.returncode)
                    on_end(directory)
    if stop.received:
        stop.pass_on()


def _start(directory: Path, share: Share, modules: Sequence[str], to_log: bool) -> subprocess.Popen:
    # A job that has begun keeps its number of threads if it can, since the bits depend on it.
    cores = min(share.cores, read_entry(directory).threads or share.cores)
    variables = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(cores))
    variables[machine.CORES_VARIABLE] = str(share.cores)
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)  # a checkout need not be installed
    if share.gpu is not None:
        variables["CUDA_VISIBLE_DEVICES"] = share.gpu
    with (directory / "output.log").open("ab") if to_log else nullcontext() as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "dqn.sweeps.worker", str(directory), *modules],
            env=os.environ | variables,
            stdout=log,
            stderr=log,
        )


def _note_death(directory: Path, code: int) -> None:
    if code and read_entry(directory).status != "finished":
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        hint = ", which often means that memory ran out" if code == -9 else ""
        mark(Run(directory), "failed", f"Its process {how}{hint}.")
