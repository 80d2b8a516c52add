"""The evaluation's clip in TensorBoard."""

import itertools
import logging
import warnings
from dataclasses import dataclass
from typing import ClassVar

from dqn.config.user_code import UserCode
from dqn.runs.callbacks import Event
from dqn.training.policy import Policy
from dqn.video import encoding
from dqn.video.episode import moments, streams
from dqn.video.painter import Painter
from dqn.video.stages import open_stage

logger = logging.getLogger(__name__)

TAG = "eval/clip"
HEIGHT = 210
HIGHEST_RATE = 15  # frames a second; a faster environment has only some of its steps drawn


@dataclass(frozen=True, slots=True)  # with slots, it has no state for a checkpoint to save
class Clip:
    """A callback that films the start of an episode, or does nothing if that fails."""

    code: UserCode
    frames: int  # at most
    evaluations_only: ClassVar[bool] = True

    def __call__(self, event: Event) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                film = _film(event.policy, self.code, self.frames)
        # Many environments cannot be drawn, and no run should end over a picture.
        except (Exception, SystemExit):
            logger.debug("There is no clip.", exc_info=True)
            return
        event.log_gif(TAG, film)


def _film(policy: Policy, code: UserCode, frames: int) -> bytes:
    env_seed, agent_seed = streams(policy.config.seed)
    with open_stage(policy, code, env_seed) as stage:
        painter = Painter(stage.action_names, stage.screen(), HEIGHT)
        stride = min(max(round(stage.rate / HIGHEST_RATE), 1), 4)
        played = moments(policy, stage, agent_seed, (frames - 1) * stride)
        drawn = (
            painter.paint(stage.screen(), m) for m in itertools.islice(played, 0, None, stride)
        )
        return encoding.gif(drawn, stage.rate / stride)
