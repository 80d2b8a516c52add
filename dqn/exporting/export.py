"""`dqn export`, and `dqn.export`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dqn.config.arguments import Code, named_code
from dqn.errors import BadInput
from dqn.exporting.formats import as_onnx, as_pt2
from dqn.exporting.model import OUTPUTS, Model
from dqn.files import replacing
from dqn.runs.messages import faults_as
from dqn.runs.run import Run
from dqn.text import printable
from dqn.training.policy import load_policy

FORMATS = {".onnx": as_onnx, ".pt2": as_pt2}


@dataclass(frozen=True)
class Exported:
    """It can be used wherever its path can."""

    path: Path
    inputs: dict[str, str]  # each one's type and shape, such as `float32 [batch, 4]`

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def describe(self) -> str:
        inputs = ", ".join(f"{name} ({form})" for name, form in self.inputs.items())
        return printable(
            f"Wrote {self.path}. It takes {inputs}, and gives {' and '.join(OUTPUTS)}."
        )


def export(
    directory: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    best: bool = False,
    imports: Sequence[str] = (),
    **own: Code,
) -> Exported:
    """Write a run's latest or `best` policy as an `.onnx` file, or a `.pt2` of `torch.export`.

    `imports` and `own` are as in `resume`. Only a network of your own needs them.
    """
    run, code = Run.open(directory), named_code(imports, **own)
    path = run.directory / "policy.onnx" if out is None else Path(out).expanduser()
    config, suffix = run.config, path.suffix.lower()
    if suffix not in FORMATS:
        raise BadInput(f"{path} should end in {' or '.join(FORMATS)}.")
    if config.is_tabular and config.agent.predicts:
        raise BadInput(
            f"agent={config.agent.algorithm} estimates the values of a given policy, and learns "
            "none to export. Its tables are in policy.safetensors."
        )
    with faults_as(BadInput, "The policy cannot be loaded"):
        model = Model(load_policy(run.directory, config, code, best=best))
    try:
        content = FORMATS[suffix](model)
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(_why_not(error, suffix)) from error
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror or error}.") from None
    forms = {
        name: f"{example.numpy().dtype} [{', '.join(map(str, ('batch', *example.shape[1:])))}]"
        for name, example in model.examples.items()
    }
    return Exported(path, forms)


def _why_not(error: BaseException, suffix: str) -> str:
    while error.__cause__:  # the outer ones say only which stage of the exporter failed
        error = error.__cause__
    cause = str(error).strip().partition("\n")[0].partition(" For more information")[0]
    return (
        f"The network cannot be exported as {suffix}: {type(error).__name__}: {cause}\n"
        "A network of your own must not branch on its input's values, use NumPy, or fix the "
        "batch's size: write x.shape[0], and not len(x)."
    )
