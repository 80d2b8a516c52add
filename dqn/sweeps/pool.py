"""Running jobs on this machine, each in a process of its own.

joblib's workers will not do: when one is killed, as for want of memory, it kills the others, and
on Ctrl-C it kills them all before they have saved.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

from dqn import machine, watchdog
from dqn.errors import BadInput
from dqn.runs.catalog import read_entry
from dqn.runs.run import Run
from dqn.runs.signals import StopRequest
from dqn.sweeps.shares import Share
from dqn.sweeps.worker import REFUSED, mark
from dqn.text import counted, safe_output

POLL_SECONDS = 0.05
LEAVE_SECONDS = 1  # for workers that have been told twice


def run_jobs(
    directories: Iterable[Path],
    shares: Sequence[Share],
    modules: Sequence[str],
    on_end: Callable[[Path], None] = lambda directory: None,
    to_log: bool = True,
) -> None:
    """After a signal, wait until every running job has saved, and pass the signal on.

    The next directory is drawn only once a share is free, so a search can choose it then.
    """
    waiting = iter(directories)
    running: dict[int, _Worker] = {}
    refusals = []
    with safe_output(), StopRequest() as stop:
        try:
            while not stop.received:
                for slot, share in enumerate(shares):
                    if slot not in running and not stop.received and (job := next(waiting, None)):
                        running[slot] = _Worker(job, share, modules, to_log, shares)
                if not running:
                    break
                time.sleep(POLL_SECONDS)
                for slot, worker in list(running.items()):
                    if worker.process.poll() is not None and not stop.received:
                        if refusal := running.pop(slot).account_for_its_end():
                            refusals.append(refusal)
                        else:
                            on_end(worker.directory)
        finally:  # also after a fault of this process's own
            _stop(running.values())
        for worker in running.values():
            on_end(worker.directory)
    if stop.received:
        stop.pass_on()
    if refusals:
        raise refused(refusals)


def refused(reasons: Sequence[str]) -> BadInput:
    opening = f"Refused, and left unchanged: {counted(len(reasons), 'job')}."
    return BadInput("\n".join([opening, *reasons]))


class _Worker:
    def __init__(
        self,
        directory: Path,
        share: Share,
        modules: Sequence[str],
        to_log: bool,
        shares: Sequence[Share],
    ) -> None:
        self.directory, self._log = directory, directory / "output.log" if to_log else None
        self._logged = self._log.stat().st_size if self._log and self._log.exists() else None
        with self._log.open("ab") if self._log else nullcontext() as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "dqn.cli.worker", str(directory), *modules],
                env=os.environ | _variables(directory, share, shares),
                stdout=log,
                stderr=log,
            )
        self.guard = ExitStack()
        self.guard.enter_context(watchdog.ending_with_this_process(self.process.pid))

    def account_for_its_end(self) -> str | None:
        """Record a death that the worker could not record. Give the reason if it refused."""
        self.guard.close()
        code, run = self.process.returncode, Run(self.directory)
        if code == REFUSED:
            return f"{self.directory.name}: {self._take_back_the_log()}"
        if code:
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            hint = ", which often means that memory ran out" if code == -9 else ""
            mark(run, "failed", f"Its process {how}{hint}.")
        return None

    def _take_back_the_log(self) -> str:
        if self._log is None:
            return "see above."
        added = self._log.read_bytes()[self._logged or 0 :].decode(errors="replace")
        if self._logged is None:
            self._log.unlink()
        else:
            os.truncate(self._log, self._logged)
        return added.strip()


def _variables(directory: Path, share: Share, shares: Sequence[Share]) -> dict[str, str]:
    # A job that has begun keeps its number of threads if it can, since the bits depend on it.
    cores = min(share.cores, read_entry(directory).threads or share.cores)
    variables = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(cores))
    variables[machine.CORES_VARIABLE] = str(share.cores)
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)  # a checkout need not be installed
    if share.gpu is not None:
        variables["CUDA_VISIBLE_DEVICES"] = share.gpu
    if len(shares) > 1:
        sharers = sum(other.gpu == share.gpu for other in shares)
        variables[machine.GPU_SHARERS_VARIABLE] = str(sharers)
    return variables


def _stop(workers: Collection[_Worker]) -> None:
    """Have the workers save and leave. A second signal to this process ends them at once."""
    insisted = isinstance(sys.exception(), KeyboardInterrupt)
    try:
        for worker in workers:
            if sys.platform != "win32":  # there it would kill them, and Ctrl-C has reached them
                worker.process.send_signal(watchdog.SAVE_AND_STOP)
        if not insisted:
            for worker in workers:
                worker.process.wait()
    finally:
        deadline = time.monotonic() + LEAVE_SECONDS
        for worker in workers:
            with suppress(subprocess.TimeoutExpired):
                worker.process.wait(deadline - time.monotonic())
            worker.process.kill()
            worker.process.wait()
            worker.guard.close()
