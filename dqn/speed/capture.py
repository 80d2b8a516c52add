"""Running a tensor-only function from a recording, once that has matched the plain function."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dqn.batch import each_tensor, tensors_in
from dqn.device import random_state, set_random_state
from dqn.speed.shortcut import Shortcut


class Recording(NamedTuple):
    replay: Callable[[], object]
    output: Tensor  # each replay leaves its result here


Recorder = Callable[[Callable[[], Tensor]], Recording]


class NotWorthRecording(Exception):
    """The function is as fast without."""


class Captured(Shortcut):
    """Stands in for `function`, which changes only `state`, for inputs of the first call's shapes.

    The first call records it and compares one replay with one plain call. Neither leaves a trace.
    It is recorded again whenever `version` gives another value, and steps aside if a `watched`
    tensor moves, since the recording would go on using its old memory.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Tensor],
        state: Iterable[Tensor],
        device: torch.device,
        record: Recorder,
        version: Callable[[], object] = lambda: None,
        watched: Iterable[Tensor] = (),
    ) -> None:
        super().__init__(name)
        self._function, self._state = function, list(state)
        self._watched = list(watched)
        self._addresses = list(map(Tensor.data_ptr, self._watched))
        self._device, self._record, self._version = device, record, version
        self._inputs: list[Any] = []
        self._static: list[Tensor] = []  # the tensors in those
        self._shapes: list[torch.Size] = []
        self._recording: Recording | None = None
        self._recorded_version = version()

    def __call__(self, *inputs: Any) -> Tensor:
        given = tensors_in(*inputs)
        if self._shapes and self._shapes != [tensor.shape for tensor in given]:
            return self._function(*inputs)
        if self.active and self._addresses != list(map(Tensor.data_ptr, self._watched)):
            self.step_aside("a weight was given other memory, as by `weight.data = …`")
        if self._recorded_version != (version := self._version()):
            self._recorded_version, self._recording, self.checked = version, None, False
        if self.active and not self.checked:
            self._check(inputs)
        if self._recording is None or not self.active:
            return self._function(*inputs)
        return self._replay(self._recording, given)

    def _replay(self, recording: Recording, given: list[Tensor]) -> Tensor:
        for static, tensor in zip(self._static, given, strict=True):
            static.copy_(tensor)
        recording.replay()
        return recording.output

    def _check(self, inputs: tuple[Any, ...]) -> None:
        saved, rng = [tensor.clone() for tensor in self._state], random_state(self._device)

        def rewind() -> None:
            for tensor, value in zip(self._state, saved, strict=True):
                tensor.copy_(value)
            set_random_state(rng, self._device)

        expected = [tensor.clone() for tensor in (self._function(*inputs), *self._state)]
        recording, self._recording = self._recording, None
        try:
            if recording is None:
                self._inputs = [each_tensor(torch.clone, nest) for nest in inputs]
                self._static = tensors_in(*self._inputs)
                self._shapes = [tensor.shape for tensor in self._static]
                recording = self._record(lambda: self._function(*self._inputs))
            rewind()
            found = (self._replay(recording, tensors_in(*inputs)), *self._state)
            if all(map(_close, found, expected)):
                self._recording, self.checked = recording, True
            else:
                self.step_aside()
        except NotWorthRecording:
            self.active = False
        except (RuntimeError, AttributeError) as error:  # the second, if PyTorch's insides change
            self.step_aside(error)
        rewind()


def _close(found: Tensor, wanted: Tensor) -> bool:
    return torch.allclose(found, wanted, rtol=1e-4, atol=1e-7, equal_nan=True)
