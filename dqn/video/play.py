"""`dqn play`, and `dqn.play`."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from dqn.config.arguments import Code, named_code
from dqn.errors import BadInput, RunFailed
from dqn.notebook import markup
from dqn.runs.run import Run
from dqn.text import printable
from dqn.training.policy import load_policy
from dqn.video import encoding
from dqn.video.episode import moments, streams
from dqn.video.painter import Painter
from dqn.video.stages import open_stage

HEIGHT = 420
GIF_STEPS = 2_000  # a GIF is built in memory


@dataclass
class Video:
    path: Path | None  # None if it was shown in a window
    steps: int = 0
    score: float = 0.0
    whole: bool = False  # it shows the episode's end

    def describe(self) -> str:
        if self.path is None:
            return f"Showed {self.steps:,} steps, score {self.score:g}."
        cut = "" if self.whole else " The episode was not over; --steps N films more of it."
        return printable(f"Wrote {self.path}: {self.steps:,} steps, score {self.score:g}.{cut}")

    def _repr_html_(self) -> str | None:
        if self.path is None:
            return None
        return markup.film(self.path, f"{self.path}: {self.steps:,} steps, score {self.score:g}.")


def play(
    directory: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    best: bool = False,
    window: bool = False,
    seed: int | None = None,
    steps: int | None = None,
    imports: Sequence[str] = (),
    **own: Code,
) -> Video:
    """Film one episode of a run's latest or `best` policy, as a `.gif` or an `.mp4`.

    With `window`, it is shown live instead. `imports` and `own` are as in `resume`.
    """
    run, code = Run.open(directory), named_code(imports, **own)
    code.import_all()
    if window and out is not None:
        raise BadInput("--window writes no file. Give either --window or --out.")
    path = run.directory / "play.gif" if out is None else Path(out).expanduser()
    video, config, suffix = Video(None if window else path), run.config, path.suffix.lower()
    if suffix not in (".gif", ".mp4"):
        raise BadInput(f"{path} should end in .gif or .mp4.")
    if steps is not None and steps < 1:
        raise BadInput(f"steps={steps}: should be at least 1.")
    if seed is not None and seed < 0:
        raise BadInput(f"seed={seed}: should be at least 0.")
    most = config.eval.max_steps
    steps = steps or (min(most, GIF_STEPS) if suffix == ".gif" and not window else most)
    policy = load_policy(run.directory, config, code, best=best)
    env_seed, agent_seed = streams(config.seed if seed is None else seed)

    def frames() -> Iterator[Image.Image]:
        for moment in moments(policy, stage, agent_seed, steps):
            video.steps, video.score, video.whole = moment.step, moment.score, moment.action is None
            yield painter.paint(stage.screen(), moment)

    try:
        with warnings.catch_warnings(action="ignore"), ExitStack() as opened:
            if window:
                from dqn.video.window import display, show  # pygame is slow to import

                opened.enter_context(display())
            stage = opened.enter_context(open_stage(policy, code, env_seed))
            painter = Painter(stage.action_names, stage.screen(), HEIGHT)
            if window:
                show(frames(), painter.size, stage.rate, config.env)
            else:
                _write(path, frames(), painter.size, stage.rate)
    except (BadInput, RunFailed):
        raise
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror or error}.") from None
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise RunFailed(f"The episode failed after {video.steps:,} steps: {cause}") from error
    return video


def _write(path: Path, frames: Iterable[Image.Image], size: tuple[int, int], rate: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        partial = Path(scratch, f"film{path.suffix.lower()}").resolve()
        if partial.suffix == ".gif":
            partial.write_bytes(encoding.gif(frames, rate))
        else:
            encoding.write_mp4(partial, frames, size, rate)
        partial.replace(path)
