"""From frames to GIF and MP4."""

import io
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from PIL import Image

from dqn.errors import RunFailed, optional_install

SHORTEST_GIF_FRAME = 20  # milliseconds; browsers slow down anything shorter


def gif(frames: Iterable[Image.Image], rate: float) -> bytes:
    first, *rest = (frame.quantize(255, Image.Quantize.FASTOCTREE) for frame in frames)
    duration = max(round(1000 / rate, -1), SHORTEST_GIF_FRAME)
    durations = [*[duration] * len(rest), max(duration, 1000)]  # a pause before it starts again
    file = io.BytesIO()
    first.save(
        file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False
    )
    return file.getvalue()


def write_mp4(
    path: Path, frames: Iterable[Image.Image], size: tuple[int, int], rate: float
) -> None:
    with optional_install("MP4, unlike GIF,", "imageio-ffmpeg"):
        from imageio_ffmpeg import write_frames
    writer = write_frames(str(path), size, fps=rate, quality=7, macro_block_size=2)
    with closing(writer):
        writer.send(None)
        for frame in frames:
            writer.send(frame.tobytes())
    if not path.is_file():
        raise RunFailed("FFmpeg wrote no video.")
