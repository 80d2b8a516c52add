"""The evaluation's clip in TensorBoard."""

import itertools
import logging
import warnings

from tensorboard.compat.proto.summary_pb2 import Summary

from dqn.config.user_code import UserCode
from dqn.runs.board import Board
from dqn.training.policy import Policy
from dqn.video import encoding
from dqn.video.episode import moments, streams
from dqn.video.painter import Painter
from dqn.video.stages import open_stage

logger = logging.getLogger(__name__)

TAG = "eval/clip"
HEIGHT = 210
HIGHEST_RATE = 15  # frames a second; a faster environment has only some of its steps drawn


def write_clip(board: Board, step: int, policy: Policy, code: UserCode, frames: int) -> None:
    """Film the start of an episode in at most `frames` frames, or do nothing if that fails."""
    if not frames:
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            image = _film(policy, code, frames)
    except Exception:  # many environments cannot be drawn, and no run should end over a picture
        logger.debug("There is no clip.", exc_info=True)
        return
    board.summary(step, Summary(value=[Summary.Value(tag=TAG, image=image)]))


def _film(policy: Policy, code: UserCode, frames: int) -> Summary.Image:
    env_seed, agent_seed = streams(policy.config.seed)
    with open_stage(policy.config, code, env_seed) as stage:
        painter = Painter(stage.action_names, stage.screen(), HEIGHT)
        stride = min(max(round(stage.rate / HIGHEST_RATE), 1), 4)
        played = moments(policy, stage, agent_seed, (frames - 1) * stride)
        drawn = (
            painter.paint(stage.screen(), m) for m in itertools.islice(played, 0, None, stride)
        )
        film = encoding.gif(drawn, stage.rate / stride)
    width, height = painter.size
    return Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=film)
