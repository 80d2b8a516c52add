"""A run's logs as pandas tables."""

import io
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from dqn.errors import BadInput


def read_csv(path: Path, columns: Sequence[str], whole: bool) -> pd.DataFrame:
    """Unless the file is known to be `whole`, a last line without its end is being written."""
    try:
        content = path.read_bytes() if whole or path.exists() else b""
        if not whole:
            content = content[: content.rfind(b"\n") + 1] or ",".join(columns).encode()
        table = pd.read_csv(io.BytesIO(content))
        table = table.rename(columns=lambda name: name.strip().lower())[list(columns)]
        table = table.dropna(how="all").astype(float).astype({"step": int})
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, KeyError):
        raise BadInput(
            f"{path} should be UTF-8 CSV with commas, unformatted numbers and the columns "
            f"{', '.join(columns)}."
        ) from None
    return table.sort_values("step", kind="stable", ignore_index=True)


def read_scalars(directory: Path) -> pd.DataFrame:
    """TensorBoard's curves: a row for each step, and a column for each tag."""
    rows: dict[int, dict[str, float]] = {}
    for path in sorted(directory.glob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    rows.setdefault(event.step, {})[value.tag] = value.simple_value
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.sort_index().sort_index(axis="columns").rename_axis("step")
