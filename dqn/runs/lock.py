"""The lock that says a run is alive, and that ends with its process in whatever way that ends.

It is the operating system's lock on `run.lock`. Some network file systems have no locks. There it
is a lease: the file `run.lease`, which names its process and is touched every few seconds.
"""

import errno
import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from filelock import SoftFileLease, Timeout, lock_descriptor, unlock_descriptor

from dqn.errors import BadInput
from dqn.watchdog import withheld_from_forks

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)
WAIT_SECONDS = 0.5  # a reader holds the lock for an instant
LEASE_SECONDS = 30.0  # without a touch, after which a process on another machine counts as dead


class InUse(BadInput):
    pass


@contextmanager
def holding(directory: Path) -> Iterator[None]:
    """The directory is left as it was found, so that a refused command changes nothing."""
    with ExitStack() as cleanup:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            if not _take_lock(directory / "run.lock", cleanup):
                _take_lease(directory / "run.lease", cleanup)
        except Timeout:
            raise InUse(f"{directory} is in use by a run that is still going.") from None
        except OSError as error:
            raise BadInput(f"{directory} cannot be written: {error.strerror}.") from None
        yield


def is_held(directory: Path) -> bool:
    try:
        descriptor = _open(directory / "run.lock")
        try:
            if not lock_descriptor(descriptor, blocking=False):
                return True
            unlock_descriptor(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.ENOENT, *NO_LOCKS):
            return True  # someone else's directory: what it says is all that can be known
    return _is_leased(directory / "run.lease")


def _open(path: Path, flags: int = 0) -> int:
    return os.open(path, os.O_RDWR | getattr(os, "O_NOFOLLOW", 0) | flags, 0o666)


def _take_lock(path: Path, cleanup: ExitStack) -> bool:
    """False if the file system has no locks."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        with ExitStack() as attempt:
            is_new = not path.exists()
            descriptor = _open(path, os.O_CREAT)
            attempt.callback(os.close, descriptor)
            attempt.enter_context(withheld_from_forks(descriptor))
            try:
                locked = lock_descriptor(descriptor, blocking=False)
            except OSError as error:
                if is_new:
                    _remove(path)
                if error.errno in NO_LOCKS:
                    return False
                raise
            if locked:
                attempt.callback(unlock_descriptor, descriptor)
                with suppress(FileNotFoundError):  # its last holder may have removed it meanwhile
                    if os.path.samestat(path.stat(), os.fstat(descriptor)):
                        _keep(attempt, path if is_new else None, cleanup)
                        return True
        if time.monotonic() > deadline:
            raise Timeout(str(path))
        time.sleep(0.02)


def _keep(attempt: ExitStack, to_remove: Path | None, cleanup: ExitStack) -> None:
    # Unix must remove the file while it is locked, and Windows can only once it is closed.
    if to_remove and os.name == "nt":
        cleanup.callback(_remove, to_remove)
    elif to_remove:
        attempt.callback(_remove, to_remove)
    cleanup.enter_context(attempt.pop_all())


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _lease(path: Path) -> SoftFileLease:
    return SoftFileLease(path, lease_duration=LEASE_SECONDS, heartbeat_interval=LEASE_SECONDS / 15)


def _take_lease(path: Path, cleanup: ExitStack) -> None:
    """Wait until its holder shows a sign of life, or has shown none for long enough."""
    lease, touched = _lease(path), _touched(path)
    lease.acquire(2 * LEASE_SECONDS, cancel_check=lambda: _touched(path) not in (touched, None))
    cleanup.callback(lease.release)


def _touched(path: Path) -> float | None:
    with suppress(OSError):
        return path.stat().st_mtime
    return None


def _is_leased(path: Path) -> bool:
    if (touched := _touched(path)) is None or time.time() - touched > LEASE_SECONDS:
        return False
    owner = _lease(path).owner
    # In a container, filelock adds "?…" to the name of the host.
    is_local = owner and owner.hostname.partition("?")[0] == socket.gethostname()
    return psutil.pid_exists(owner.pid) if owner and is_local else True
