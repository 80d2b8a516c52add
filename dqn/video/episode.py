"""Playing one episode as an evaluation would, a moment at a time."""

from collections.abc import Iterator

import numpy as np

from dqn.loops.evaluation import Moment
from dqn.training.policy import Policy
from dqn.video.stages import Stage

VIDEO_STREAM = 3  # of random numbers, after training's and the evaluation's


def streams(seed: int) -> list[np.random.SeedSequence]:
    """The environment's and the agent's."""
    return np.random.SeedSequence(seed, spawn_key=[VIDEO_STREAM]).spawn(2)


def moments(
    policy: Policy, stage: Stage, seed: np.random.SeedSequence, steps: int
) -> Iterator[Moment]:
    """`stage.screen()` shows each moment for as long as it is the latest."""
    policy.check_fits(stage.envs)
    rollout = policy.rollout(max_steps=steps + 1)
    for moment in rollout.play(stage.envs, 1, np.random.default_rng(seed)):
        yield moment
        if moment.step == steps:
            return
        assert moment.action is not None
        stage.follow(moment.action)
    (outcome,) = rollout.outcomes
    yield Moment(outcome.length, outcome.score, moment.q, None)
