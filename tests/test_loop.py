"""What reaches the replay, and when the learner is called."""

import numpy as np
import pytest
import torch
from toys import Scripted
from training import until_step, until_updates, weights


@pytest.fixture
def collect(build):
    def run(games, rows, overrides=""):
        each = iter([*games, Scripted()])  # a single environment is tried beside a second
        training = build(f"agent=dqn {overrides}", env=lambda: next(each), num_envs=len(games))
        steps = zip(range(rows + training.config.agent.horizon), training, strict=False)
        episodes = [episode for _, event in steps for episode in event.episodes]
        assert len(training.replay) == rows * len(games)
        return training.replay.gather(torch.arange(len(training.replay))), episodes

    return run


def test_an_episode_of_8_steps_is_8_transitions_with_one_terminal(collect):
    batch, episodes = collect([Scripted(8)], rows=9)
    assert batch.observation[:, 1:].tolist() == [[0, t] for t in range(8)] + [[1, 0]]
    assert (batch.discount == 0).tolist() == [False] * 7 + [True, False]
    going_on = batch.discount > 0
    assert (batch.next_observation - batch.observation)[going_on].tolist() == [[0, 0, 1]] * 8
    assert episodes == [(8, 36, 8)]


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


def test_lost_lives_end_returns_but_not_the_score_and_rewards_are_clipped(build):
    training = build("env=SpaceInvaders atari.protocol=classic num_envs=1 agent.batch_size=1")
    (game,) = next(event.episodes for event in training if event.episodes)
    next(iter(training))
    batch = training.replay.gather(torch.arange(game.length))
    assert (batch.discount == 0).sum() == 3  # its lives
    assert batch.reward.max() == 1 and 5 * batch.reward.sum() <= game.score


def record_calls(agent):
    calls = []
    agent.sample_and_update = lambda count: calls.extend(["update"] * count)
    agent.learner.sync_target = lambda: calls.append("sync")
    return calls


@pytest.mark.parametrize("envs", [1, 3, 8])
@pytest.mark.parametrize(
    ("every", "updates", "before_syncs"),
    [
        (4, 577, [126, 251, 376, 501]),
        (0.5, 4609, [1002, 2004, 3006, 4008]),
        (1.5, 1537, [334, 668, 1002, 1336]),
        (0.1, 23041, [5010, 10020, 15030, 20040]),
    ],
)
def test_periods_are_in_steps_whatever_the_number_of_environments(
    build, envs, every, updates, before_syncs
):
    overrides = f"agent.target_sync=501 agent.learning_starts=96 agent.train_every={every}"
    training = build(f"env=toys:Scripted num_envs={envs} {overrides} capture=false")
    calls = record_calls(training.agent)
    until_step(training, 2401)
    assert calls.count("update") == updates
    syncs = [at for at, call in enumerate(calls) if call == "sync"]
    assert [at - earlier for earlier, at in enumerate(syncs)] == before_syncs


def test_the_target_network_changes_only_at_a_sync(build):
    overrides = "agent.learning_starts=16 agent.target_sync=40 num_envs=1 agent.train_every=4"
    training = build(f"env=CartPole-v1 steps=100 {overrides}")
    target, changed = training.agent.learner.target.output.weight, []
    before = target.clone()
    for event in training:
        changed += [event.step - 1] * (not target.equal(before))
        before = target.clone()
    assert changed == [56, 96]


def test_a_soft_update_follows_every_update_and_replaces_the_copies(build):
    overrides = "agent.learning_starts=16 agent.target_sync=4 num_envs=1 agent.train_every=4"
    training = build(f"env=CartPole-v1 {overrides} agent.tau=0.25 agent.normalize_targets=false")
    expected = weights(training)
    for count in range(1, 6):
        expected = 0.75 * expected + 0.25 * weights(until_updates(training, count))
    target = torch.cat([p.flatten() for p in training.agent.learner.target.parameters()])
    torch.testing.assert_close(target, expected)


def test_boltzmann_draws_in_proportion_to_exp_q(build):
    training = build(
        "env=CartPole-v1 agent.exploration=boltzmann +agent.exploration_kwargs.temperature=2"
    )
    training.agent.learner.online.output.bias.detach().copy_(torch.tensor([0, 2 * np.log(3)]))
    actions = [training.agent.act(np.zeros((16, 4), np.float32)) for _ in range(250)]
    assert np.mean(actions) == pytest.approx(0.75, abs=0.02)


def test_an_inexact_resume_keeps_the_last_frame_of_an_episode_that_had_just_ended(build):
    overrides = "env=toys:Scripted env_kwargs.truncate=true env_kwargs.length=3 num_envs=1"
    overrides += " agent.n_step=1"
    first, resumed = until_step(build(overrides), 3), build(overrides)
    resumed.replay.restore(range(3), first.replay.export(range(3)))
    resumed.envs.envs[0].name = 7  # so that it cannot be replayed
    assert not resumed.begin(first.state_dict())
    batch = until_step(resumed, 5).replay.gather(torch.arange(4))
    assert batch.next_observation[2].tolist() == [0, 0, 3]
    assert batch.observation[3, 0] == 7
