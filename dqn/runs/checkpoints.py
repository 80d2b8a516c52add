"""The `checkpoint/` directory: two states, and the replay's rows in segments that they share.

A segment is written once. A state lists its segments and is written last, so a save is either
complete or not there.
"""

import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dqn.files import DamagedFile, read_tree, write_tree

if TYPE_CHECKING:
    from dqn.replay.buffer import ReplayBuffer

logger = logging.getLogger(__name__)

SEGMENT_BYTES = 2**26  # of frames before compression, which bounds the memory that a save needs


class Checkpoint(NamedTuple):
    name: str  # of its state's file
    step: int
    segments: list[dict[str, Any]]
    state: dict[str, Any]


class Checkpoints:
    def __init__(self, directory: Path, replay: "ReplayBuffer | None") -> None:
        self._directory, self._replay = directory, replay
        self._segments: list[dict[str, Any]] = []  # of the newest state
        self._kept: dict[str, list[str]] = {}  # each good state's file, and its segments' files

    def save(self, step: int, state: dict[str, Any]) -> None:
        self._directory.mkdir(exist_ok=True)
        name = f"state-{step:015}.safetensors"
        try:
            segments = self._save_replay(self._replay) if self._replay is not None else []
            write_tree(self._directory / name, {"segments": segments, "state": state})
            self._keep(name, segments)
        finally:  # after a failure too, since a full disk needs the room
            needed = {*self._kept, *(file for files in self._kept.values() for file in files)}
            # States go first, so that none is ever left without its segments.
            for path in (*self._directory.glob("state-*"), *self._directory.glob("replay-*")):
                if path.name not in needed:
                    with suppress(PermissionError):  # open elsewhere on Windows; next time, then
                        path.unlink()

    def _keep(self, name: str, segments: list[dict[str, Any]]) -> None:
        self._segments = segments
        self._kept[name] = [segment["file"] for segment in segments]
        self._kept = dict(sorted(self._kept.items())[-2:])

    def _save_replay(self, replay: "ReplayBuffer") -> list[dict[str, Any]]:
        oldest = max(replay.written - replay.ring.rows, 0)
        segments = [segment for segment in self._segments if segment["stop"] > oldest]
        saved = segments[-1]["stop"] if segments else oldest
        if saved == replay.written:
            return segments
        rows = max(SEGMENT_BYTES // replay.row_bytes, 1)
        # The last saved row is saved again: a resume may have ended its episodes since.
        for start in range(max(saved - 1, oldest), replay.written, rows):
            stop = min(start + rows, replay.written)
            file = f"replay-{start:015}-{stop:015}.safetensors"
            checksum = write_tree(self._directory / file, replay.export(range(start, stop)))
            segments.append({"file": file, "start": start, "stop": stop, "checksum": checksum})
        return segments

    def restore(self, checkpoint: Checkpoint) -> None:
        """Refill the replay, and go on from this checkpoint's segments."""
        for segment in checkpoint.segments:
            rows = read_tree(self._directory / segment["file"], segment["checksum"])
            assert self._replay is not None
            self._replay.restore(range(segment["start"], segment["stop"]), rows)
        self._keep(checkpoint.name, checkpoint.segments)


def newest_checkpoint(directory: Path) -> Checkpoint | None:
    """The newest whose files are all sound, or None if nothing was saved. Nothing is written."""
    faults: list[DamagedFile] = []
    for path in sorted(directory.glob(f"state-{'[0-9]' * 15}.safetensors"), reverse=True):
        try:
            saved = read_tree(path)
            for segment in saved["segments"]:
                read_tree(directory / segment["file"], segment["checksum"])
        except DamagedFile as fault:
            faults.append(fault)
            continue
        if faults:
            logger.warning("%s Resuming from the checkpoint before it.", faults[0])
        step = int(path.stem.removeprefix("state-"))
        return Checkpoint(path.name, step, saved["segments"], saved["state"])
    if faults:
        raise faults[0]
    return None
