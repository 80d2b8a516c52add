import numpy as np
import pytest
from toys import Scripted

from dqn.envs.gym import GymEnvs
from dqn.envs.simulators import Recipe
from dqn.envs.spaces import Interface
from dqn.loops.evaluation import Rollout


def play(games, episodes, max_steps=100, clip=False):
    known = Interface(games[0].observation_space, games[0].action_space)
    each, seed = iter(games), np.random.SeedSequence(0)
    envs = GymEnvs(Recipe(lambda: next(each)), len(games), seed, known)
    rollout = Rollout(lambda seen: np.tile([8.0, 0], (len(seen), 1)), 0.5, clip, 0, max_steps)
    envs.reset()
    list(rollout.play(envs, episodes, np.random.default_rng(0)))
    return rollout.outcomes


def test_a_fast_environment_does_not_crowd_out_a_slow_one():
    lengths = [outcome.length for outcome in play([Scripted(2), Scripted(30)], episodes=10)]
    assert lengths == [2] * 5 + [30] * 5


def test_an_endless_episode_is_capped_and_the_next_starts_afresh():
    outcomes = play([Scripted(10**9)], episodes=2, max_steps=3)
    assert [(o.score, o.length, o.capped) for o in outcomes] == [(6, 3, True)] * 2


@pytest.mark.parametrize(
    ("truncate", "clip", "returns"),
    [(False, False, [3, 4, 4]), (False, True, [1.75, 1.5, 1]), (True, False, [4, 6, 8])],
)
def test_predicted_q_is_set_against_the_return_on_its_own_scale(truncate, clip, returns):
    (outcome,) = play([Scripted(3, truncate, rewards=[1, 2, 4])], episodes=1, clip=clip)
    assert (outcome.score, outcome.predicted) == (7, 8)
    assert outcome.obtained == pytest.approx(np.mean(returns))


def test_a_reward_that_is_not_finite_is_named():
    with pytest.raises(FloatingPointError, match="reward was not finite in an evaluation"):
        play([Scripted(2, rewards=[1, np.nan])], episodes=1)
