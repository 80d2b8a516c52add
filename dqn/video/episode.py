"""Playing one episode as an evaluation would, a moment at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dqn.agent.exploration import epsilon_greedy
from dqn.errors import BadInput
from dqn.training.policy import Policy
from dqn.video.stages import Stage

VIDEO_STREAM = 3  # of random numbers, after training's and the evaluation's


@dataclass
class Moment:
    """What the agent saw and thought before it acted."""

    step: int
    score: float
    q: np.ndarray  # [actions]
    action: int | None  # None once the episode is over


def streams(seed: int) -> list[np.random.SeedSequence]:
    """The environment's and the agent's."""
    return np.random.SeedSequence(seed, spawn_key=[VIDEO_STREAM]).spawn(2)


def moments(
    policy: Policy, stage: Stage, seed: np.random.SeedSequence, steps: int
) -> Iterator[Moment]:
    """`stage.screen()` shows each moment for as long as it is the latest."""
    config, rng, score = policy.config, np.random.default_rng(seed), 0.0
    if len(stage.action_names) != policy.action_space.n:
        raise BadInput(f"env={config.env} no longer has the actions that were trained on.")
    for step in range(steps + 1):
        q = policy.q_values([stage.observation])[0]
        chosen = q.argmax(keepdims=True)
        if config.is_tabular and config.agent.predicts:  # it follows the policy that it evaluated
            chosen = policy.draw_actions(np.array([[policy.encode(stage.observation)]]), rng)
        action = int(epsilon_greedy(chosen.copy, 1, len(q), config.eval.epsilon, rng)[0])
        yield Moment(step, score, q, action)
        if step == steps:
            return
        reward, over = stage.step(action)
        score += reward
        if over:
            yield Moment(step + 1, score, q, None)
            return
