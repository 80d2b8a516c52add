"""Replaying a tape on two threads, its *lanes*, each of which runs whole kernels.

Two threads that share a small kernel spend much of it waiting for each other. But half of an update
need not wait for the other half: the target's pass, the weights' gradients, a layer's step of Adam.
Kernels that use the same memory keep their order, so no schedule changes a bit of the result.
"""

import weakref
from collections import defaultdict
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple

import torch

from dqn.speed.tape_calls import Call, replaying
from dqn.speed.tape_passes import Kernel

WAKING_SECONDS = 1e-4  # until one lane can go on from the other's result
LANES = (0, 1)  # the first is the calling thread
_GENERATOR = object()  # the random generator's state, which orders kernels as memory does


def predecessors(kernels: list[Kernel]) -> list[set[int]]:
    """For each kernel, the earlier ones that write what it uses, or read what it writes."""
    writer: dict[object, int] = {}
    readers: defaultdict[object, list[int]] = defaultdict(list)
    found = []
    for index, kernel in enumerate(kernels):
        writes = [*kernel.makes, *kernel.changes, *([] if kernel.is_pure else [_GENERATOR])]
        before = {writer[memory] for memory in (*kernel.reads, *writes) if memory in writer}
        for memory in writes:
            before.update(readers.pop(memory, ()))
            writer[memory] = index
        for memory in kernel.reads:
            readers[memory].append(index)
        found.append(before)
    return found


class Slot(NamedTuple):
    start: float
    end: float
    lane: int


def schedule(before: list[set[int]], seconds: list[float], delay: float = 0) -> list[Slot]:
    """List scheduling: next comes the kernel that can start first, or has the most behind it.

    The second lane is free after `delay` seconds.
    """
    after: list[list[int]] = [[] for _ in before]
    for index, earlier in enumerate(before):
        for other in earlier:
            after[other].append(index)
    remaining = [0.0] * len(before)  # seconds on the longest path from each kernel to the end
    for index in reversed(range(len(before))):
        remaining[index] = seconds[index] + max((remaining[i] for i in after[index]), default=0)

    slots: dict[int, Slot] = {}

    def inputs_arrive(index: int) -> list[float]:
        inputs = [slots[other] for other in before[index]]
        return [
            max((s.end + WAKING_SECONDS * (s.lane != lane) for s in inputs), default=0)
            for lane in LANES
        ]

    free = [0, delay + WAKING_SECONDS]
    ready = {index: inputs_arrive(index) for index, earlier in enumerate(before) if not earlier}
    while ready:
        start, _, index, lane = min(
            (max(free[lane], arrival[lane]), -remaining[index], index, lane)
            for index, arrival in ready.items()
            for lane in LANES
        )
        del ready[index]
        free[lane] = start + seconds[index]
        slots[index] = Slot(start, free[lane], lane)
        ready |= {i: inputs_arrive(i) for i in after[index] if before[i] <= slots.keys()}
    return [slots[index] for index in range(len(before))]


class _Step(NamedTuple):
    waits: bool  # for the other lane's next signal
    call: Call
    signals: bool


class SecondLane:
    """A thread that lasts as long as this object, since oneDNN keeps its caches for each thread."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._jobs: SimpleQueue[Call | None] = SimpleQueue()
        self._thread = Thread(target=_serve, args=[self._jobs], name="second lane", daemon=True)
        self._thread.start()
        weakref.finalize(self, self._jobs.put, None).atexit = False

    def share(self, calls: list[Call], before: list[set[int]], lanes: list[int]) -> Call:
        """A function that makes each call in its lane, after its predecessors.

        A lane waits for ever later calls of the other, so signals and waits pair up in order.
        """
        waiting, signalling, awaited = set(), set(), [-1, -1]
        for index, lane in enumerate(lanes):
            latest = max((other for other in before[index] if lanes[other] != lane), default=-1)
            if latest > awaited[lane]:
                awaited[lane] = latest
                waiting.add(index)
                signalling.add(latest)
        steps: tuple[list[_Step], list[_Step]] = ([], [])
        for index, (call, lane) in enumerate(zip(calls, lanes, strict=True)):
            steps[lane].append(_Step(index in waiting, call, index in signalling))
        return lambda: self._run_both(*steps)

    def _run_both(self, first: list[_Step], second: list[_Step]) -> None:
        to_first, to_second, at_rest = (SimpleQueue[bool]() for _ in range(3))
        outcome: SimpleQueue[Exception | None] = SimpleQueue()
        threads = torch.get_num_threads()

        def job() -> None:
            try:
                if torch.get_num_threads() != threads:  # or a kernel's rounding would vary by lane
                    torch.set_num_threads(threads)
                _run(second, to_second, to_first)
                outcome.put(None)
            except Exception as error:
                to_first.put(False)
                outcome.put(error)

        if not self._thread.is_alive():  # in a forked process
            self._start()
        try:
            self._jobs.put(job)
            _run(first, to_first, to_second)
            error = outcome.get()
        except BaseException:  # such as Ctrl-C; whoever catches it must find both lanes at rest
            to_second.put(False)
            self._jobs.put(lambda: at_rest.put(True))
            at_rest.get()
            raise
        if error is not None:
            raise error


def _serve(jobs: SimpleQueue[Call | None]) -> None:
    while job := jobs.get():
        job()
        del job  # it holds a tape's memory


def _run(steps: list[_Step], inbox: SimpleQueue[bool], outbox: SimpleQueue[bool]) -> None:
    """A signal of False says that the other lane has failed."""
    with replaying():
        for waits, call, signals in steps:
            if waits and not inbox.get():
                return
            call()
            if signals:
                outbox.put(True)
