"""What this process may use, and what it runs on."""

import ctypes
import gc
import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import psutil

CORES_VARIABLE = "DQN_CORES"  # the most cores to use, for PyTorch and the emulators together
GPU_SHARERS_VARIABLE = "DQN_RUNS_PER_GPU"  # how many runs divide a GPU's memory among them
_PACKAGES = ("dqn-lab", "torch", "numpy", "numba", "gymnasium", "ale-py")


def _cgroup_values(*names: str) -> Iterator[list[str]]:
    """The fields of these files in this process's control groups and their parents."""
    with suppress(OSError):  # only Linux has them
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            for group in (Path(path), *Path(path).parents):
                for name in names:
                    with suppress(OSError):
                        yield (
                            Path(f"/sys/fs/cgroup/{controller}/{group}/{name}").read_text().split()
                        )


def usable_cores() -> int:
    limits = [os.cpu_count() or 1]
    if sys.platform == "linux":
        limits.append(len(os.sched_getaffinity(0)))
    limits += [
        math.ceil(int(quota) / int(period))
        for quota, period in _cgroup_values("cpu.max")
        if quota != "max"
    ]
    # Slurm without task binding, and a sweep, grant cores only by saying so.
    granted = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", CORES_VARIABLE))
    return max(1, min(limits + [int(count) for count in granted if count.isdigit()]))


def cores_for(threads: int | str) -> int:
    return threads if isinstance(threads, int) else usable_cores()


def torch_cores(cores: int) -> int:
    """`OMP_NUM_THREADS` limits PyTorch, and not the emulators."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


def usable_memory() -> int:
    limits = [psutil.virtual_memory().total]
    values = _cgroup_values("memory.max", "memory.limit_in_bytes")
    limits += [int(value) for (value,) in values if value != "max"]
    if sys.platform != "win32":
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def tune_runtime() -> None:
    """Two process-wide settings that change no result. Call it before importing torch."""
    # Idle OpenMP threads spin for milliseconds by default. That takes their cores from the
    # emulators, and slows a run tenfold when anything else is busy.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        # Keep an update's large tensors on the heap, or each update faults their pages in again.
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**28)


@contextmanager
def patient_threads() -> Iterator[None]:
    """Threads started here get their full share of time, but do not interrupt others on waking."""
    with ExitStack() as restore:
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            with suppress(OSError):  # some sandboxes refuse
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                restore.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


@contextmanager
def collector_paused() -> Iterator[None]:
    """Without Python's garbage collector, which would search a large import's objects in vain."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):  # a checkout need not be installed
            found[package] = metadata.version(package)
    return found
