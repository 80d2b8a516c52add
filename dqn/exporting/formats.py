"""From a model to the content of a file."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from importlib import import_module
from typing import Any

import torch

from dqn.errors import optional_install
from dqn.exporting.model import OUTPUTS, Model


def as_pt2(model: Model) -> bytes:
    file = io.BytesIO()
    with _quietly():
        torch.export.save(_traced(model), file)
    return file.getvalue()


def as_onnx(model: Model) -> bytes:
    with optional_install("Export to ONNX", "onnx onnxscript"):
        import_module("onnxscript")  # PyTorch's exporter would, but only after the tracing
    with _quietly():
        program = torch.onnx.export(
            _traced(model), input_names=list(model.examples), output_names=OUTPUTS, verbose=False
        )
    assert program is not None
    shape: Any = program.model.graph.inputs[0].shape
    program.rename_axes({shape[0]: "batch"})
    return program.model_proto.SerializeToString()


def _traced(model: Model) -> torch.export.ExportedProgram:
    """A network that works for only one batch size is an error here, and not in the user's app."""
    batch = torch.export.Dim("batch")
    shapes = {name: {0: batch} for name in model.examples}
    return torch.export.export(model, (model.examples,), dynamic_shapes=(shapes,))


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporters warn of their own internals, and print whole graphs when they fail."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
