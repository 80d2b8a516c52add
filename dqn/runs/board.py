"""TensorBoard's event files, written without torch and without a thread that could hide a fault."""

import os
import struct
import textwrap
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

PREFIX = "events.out.tfevents."


class Board:
    def __init__(self, directory: Path, sizes: dict[str, int]) -> None:
        """Cut the files back to `sizes`, as they were at a checkpoint, and begin a new one."""
        for path in directory.glob(f"{PREFIX}*.dqn"):
            if path.name not in sizes:
                path.unlink()
            elif path.stat().st_size > sizes[path.name] and not path.is_symlink():
                os.truncate(path, sizes[path.name])
        self._earlier = sizes
        # Readers take the files in the order of their names, whatever this machine's clock says.
        self._path = directory / f"{PREFIX}{len(sizes):06}.{time.time_ns()}.dqn"
        self._file = self._path.open("xb")
        self._records = RecordWriter(self._file)
        self._write(file_version="brain.Event:2")

    def _write(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._file.flush()

    def _summary(self, step: int, summary: Summary) -> None:
        self._write(step=step, summary=summary)

    def scalars(self, step: int, values: dict[str, float]) -> None:
        points = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._summary(step, Summary(value=points))

    def gif(self, step: int, tag: str, film: bytes) -> None:
        width, height = struct.unpack("<HH", film[6:10])
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=film)
        self._summary(step, Summary(value=[Summary.Value(tag=tag, image=image)]))

    def settings(self, text: str, flat: dict[str, Any]) -> None:
        # Indented, Markdown shows it as it is.
        self._summary(0, text_pb("config", textwrap.indent(text, "    ")))
        plain = {k: v if isinstance(v, int | float | str) else str(v) for k, v in flat.items()}
        self._summary(0, hparams_pb(plain, trial_id=self._path.parent.resolve().name))

    def sizes(self) -> dict[str, int]:
        """What is on the disk now, for a checkpoint."""
        os.fsync(self._file.fileno())
        return self._earlier | {self._path.name: self._file.tell()}

    def close(self) -> None:
        self._file.close()
