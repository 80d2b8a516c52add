"""What reaches the replay, and when the learner is called."""

from functools import partial

import numpy as np
import pytest
import torch
from toys import Scripted

from dqn.agent.learner import Learner
from dqn.agent.network import QNetwork
from dqn.envs.gym import GymEnvs
from dqn.envs.observations import make_encoder
from dqn.loops.replay import Trainer
from dqn.training.deep import make_replay

SEED = np.random.SeedSequence(0)


@pytest.fixture
def collect(configure):
    def run(games, rows, overrides="", life_lost_at=()):
        settings, each = configure(f"env=CartPole-v1 {overrides}").agent, iter(games)
        envs = GymEnvs(lambda: next(each), lambda *a: make_encoder(*a, 84), len(games), SEED)
        envs.reset()
        receive = envs._recv

        def receive_with_lives():
            step = receive()
            return step._replace(terminal=step.terminal | (games[0].time in life_lost_at))

        envs._recv = receive_with_lives
        replay = make_replay(settings, envs, torch.device("cpu"))
        learner = Learner(QNetwork(settings, envs.layout), settings)
        trainer = Trainer(envs, learner, replay, settings, SEED)
        episodes = [e for _ in range(rows + settings.horizon) for e in trainer.step()]
        assert len(replay) == rows * len(games)
        return replay.gather(torch.arange(len(replay))), episodes

    return run


def test_an_episode_of_8_steps_is_8_transitions_with_one_terminal(collect):
    batch, episodes = collect([Scripted(8)], rows=9)
    assert batch.observation[:, 1:].tolist() == [[0, t] for t in range(8)] + [[1, 0]]
    assert (batch.discount == 0).tolist() == [False] * 7 + [True, False]
    going_on = batch.discount > 0
    assert (batch.next_observation - batch.observation)[going_on].tolist() == [[0, 0, 1]] * 8
    assert episodes == [(0, 36, 8)]


def test_vector_environments_give_the_data_of_single_ones(collect):
    def games():
        return [Scripted(length, truncate=True, name=length) for length in (2, 3, 5)]

    together, _ = collect(games(), rows=30)
    for env, game in enumerate(games()):
        alone, episodes = collect([game], rows=30)
        assert len(episodes) == 31 // game.length  # resets are not steps
        for part in ("observation", "reward", "discount", "next_observation"):
            assert getattr(together, part)[env::3].equal(getattr(alone, part))


@pytest.mark.parametrize(("truncate", "discount"), [(True, 0.25), (False, 0)])
def test_an_n_step_return_stops_at_the_episodes_end(collect, truncate, discount):
    game = Scripted(3, truncate, rewards=[1, 2, 4])
    batch, _ = collect([game], rows=3, overrides="agent.gamma=0.5 agent.n_step=3")
    assert (batch.reward[1], batch.discount[1]) == (4, discount)
    if truncate:
        assert batch.next_observation.tolist() == [[0, 0, 3]] * 3


def test_monte_carlo_returns_reach_the_episodes_end(collect):
    overrides = "agent.gamma=0.5 agent.target=monte_carlo"
    batch, _ = collect([Scripted(3, rewards=[1, 2, 4])], rows=4, overrides=overrides)
    assert batch.reward.tolist() == [3, 4, 4, 3]
    assert not batch.discount.any()


def test_three_lives_are_one_raw_score_and_three_clipped_rewards(collect):
    game = Scripted(3, rewards=[7, 7, 7])
    batch, episodes = collect([game], 3, "agent.clip_rewards=true", life_lost_at=(1, 2))
    assert episodes == [(0, 21, 3)]
    assert (batch.reward.tolist(), batch.discount.tolist()) == ([1, 1, 1], [0, 0, 0])


@pytest.mark.parametrize("envs", [1, 3, 8])
def test_periods_are_in_steps_whatever_the_number_of_environments(build, envs):
    overrides = "agent.target_sync=501 agent.learning_starts=96 agent.train_every=4"
    trainer = build(f"env=toys:Scripted num_envs={envs} {overrides}").trainer
    calls = []
    trainer._update = {n: partial(calls.extend, ["update"] * n) for n in trainer._update}
    trainer.learner.sync_target = lambda: calls.append("sync")
    while trainer.steps <= 2400:
        trainer.step()
    assert calls.count("update") == (2400 - 96) // 4 + 1
    before = [calls[:at].count("update") for at, call in enumerate(calls) if call == "sync"]
    assert before == [126, 251, 376, 501]


def test_the_target_network_changes_only_at_a_sync(build):
    overrides = "agent.learning_starts=16 agent.target_sync=40 num_envs=1 agent.train_every=4"
    trainer = build(f"env=CartPole-v1 {overrides}").trainer
    target, changed = trainer.learner.target.output.weight, []
    while trainer.steps < 100:
        before = target.clone()
        trainer.step()
        changed += [trainer.steps - 1] * (not target.equal(before))
    assert changed == [56, 96]
