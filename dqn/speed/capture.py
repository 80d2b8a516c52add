"""Running a tensor-only function from a recording, once that has matched the eager function."""

import gc
import logging
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from dqn.device import random_state, set_random_state

logger = logging.getLogger(__name__)

Recorder = Callable[[Callable[[], Tensor]], tuple[Callable[[], None], Tensor]]


class NotWorthRecording(Exception):
    """The function is as fast without."""


def record_cuda_graph(call: Callable[[], Tensor]) -> tuple[Callable[[], None], Tensor]:
    """A function that replays `call`, and the tensor in which each replay leaves its result."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    spare = generator.clone_state()
    torch.cuda.synchronize()
    collecting = gc.isenabled()
    gc.disable()  # freeing an earlier run's graph during a capture would invalidate it
    try:
        with torch.cuda.stream(stream):
            for _ in range(3):  # libraries make their workspaces on a stream's first calls
                call()
            with torch.cuda.graph(graph, stream=stream):
                output = call()
    except RuntimeError:
        generator.graphsafe_set_state(spare)  # a failed capture leaves its generator unusable
        raise
    finally:
        if collecting:
            gc.enable()
        torch.cuda.synchronize()
    return graph.replay, output


class Captured:
    """Stands in for `function`, whose inputs keep their shapes and which changes only `state`.

    The first call records it and compares one replay with one eager call. Neither leaves a trace.
    """

    # A failed recording replaces the random generator's state, which earlier graphs draw from.
    failed_recordings = 0

    def __init__(
        self,
        name: str,
        function: Callable[..., Tensor],
        state: Iterable[Tensor],
        device: torch.device,
        record: Recorder,
    ) -> None:
        self._name, self._function, self._state = name, function, list(state)
        self._device, self._record = device, record
        self._inputs: list[Tensor] | None = None
        self._replay: Callable[[], None] | None = None

    @property
    def active(self) -> bool:
        return self._replay is not None and self._recorded_after == Captured.failed_recordings

    def __call__(self, *inputs: Tensor) -> Tensor:
        if self._inputs is None:
            self._inputs = [tensor.clone() for tensor in inputs]
            self._capture(self._inputs)
        if self._replay is None or not self.active:
            return self._function(*inputs)
        for static, tensor in zip(self._inputs, inputs, strict=True):
            static.copy_(tensor)
        self._replay()
        return self._output

    def _capture(self, inputs: list[Tensor]) -> None:
        saved, rng = [tensor.clone() for tensor in self._state], random_state(self._device)

        def rewind() -> None:
            for tensor, value in zip(self._state, saved, strict=True):
                tensor.copy_(value)
            set_random_state(rng, self._device)

        expected = [tensor.clone() for tensor in (self._function(*inputs), *self._state)]
        try:
            Captured.failed_recordings += 1  # until it is known to have worked
            replay, self._output = self._record(lambda: self._function(*inputs))
            Captured.failed_recordings -= 1
            self._recorded_after = Captured.failed_recordings
            rewind()
            replay()
            for found, wanted in zip((self._output, *self._state), expected, strict=True):
                if not torch.allclose(found, wanted, rtol=1e-4, atol=1e-7, equal_nan=True):
                    raise RuntimeError("its result differs from the eager one")
            self._replay = replay
        except NotWorthRecording:
            Captured.failed_recordings -= 1
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            logger.warning("Capturing %s failed: %s. Running eagerly.", self._name, cause)
        rewind()
