"""The whole agent, from environment to weights, against exact solutions."""

import numpy as np
import pytest
import small_mdp
from training import until_step

import dqn


def learnt_q(training, steps, states):
    return until_step(training, steps).policy.q_values(states)


def error(build, switches, exact):
    q = learnt_q(build(f"{small_mdp.OVERRIDES} {switches}"), 16_000, range(3))
    worst = np.abs(q / exact - 1).max()
    print(f"{switches or 'dqn'}: {worst:.1%}")
    return worst


def test_dqn_finds_the_optimal_values(build):
    assert error(build, "", small_mdp.optimal_q()) < 0.05


@pytest.mark.parametrize(
    "switch",
    [
        "agent.double=true",
        "agent.dueling=true",
        "agent.replay.prioritized=true",
        "agent.noisy=true",
        "agent.head=c51 agent.atoms=31",
        "agent.head=qr agent.quantiles=16",
        "agent.head=iqn",
        "agent.normalize_targets=false",
        "agent=fast",
        "agent.tau=0.1",
        "precision=bfloat16",
        "agent.exploration=boltzmann agent.hidden=[16,24,16]",
    ],
)
def test_each_switch_finds_the_optimal_values(build, switch):
    assert error(build, switch, small_mdp.optimal_q()) < 0.08


def test_munchausen_finds_its_soft_fixed_point(build):
    exact = small_mdp.munchausen_q(alpha=0.9, tau=0.3, clip=-1)
    assert np.abs(exact / small_mdp.optimal_q() - 1).max() > 0.15
    assert (
        error(build, "agent.munchausen=true agent.munchausen_tau=0.3 agent.reward_unit=1", exact)
        < 0.05
    )


def test_sarsa_values_the_policy_that_acts(build):
    """The exact answer is greedy only in the quarter of transitions that a time limit ends."""
    cut = 0.22
    exact = small_mdp.fixed_point(lambda q: (1 - cut) * q.mean(1) + cut * q.max(1))
    assert np.abs(exact / small_mdp.optimal_q() - 1).max() > 0.15
    assert error(build, "agent.target=sarsa", exact) < 0.05


QUICK = (
    "agent.hidden=8 agent.lr=3e-2 agent.target_sync=16 agent.learning_starts=0 "
    "agent.batch_size=32 agent.train_every=4"
)


@pytest.mark.parametrize("switch", ["", "agent.n_step=3", "agent.target=monte_carlo"])
def test_a_time_limit_bootstraps(build, switch):
    training = build(
        f"env=toys:OneState agent.gamma=0.9 agent.monte_carlo_steps=9 {QUICK} {switch}"
    )
    assert learnt_q(training, 1600, [0]).item() == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("switch", ["", "agent.head=c51"])
def test_unclipped_returns_of_any_size_are_reached(build, switch):
    training = build(f"env=toys:OneState env_kwargs.reward=1e4 agent.gamma=0.5 {QUICK} {switch}")
    assert learnt_q(training, 1600, [0]).item() == pytest.approx(2e4, rel=0.02)


def test_an_automatic_support_follows_the_returns_seen():
    """The warm-up sees rewards of 0.01 alone. The best return is 100.15, and the next best 5.14."""
    run = dqn.train("c51", "tasks:Corridor", steps=24_000, log={"clip_frames": 0}, quiet=True)
    assert run.score == pytest.approx(100.15)
    assert dqn.load(run.directory).q_values([15]).max() == pytest.approx(100, rel=0.05)


def test_a_small_task_is_learnt_from_pixels():
    small = "agent.network=dqn2013 agent.batch_size=32 agent.gamma=0.5 agent.lr=1e-3"
    run = dqn.train(env="tasks:Quadrant", steps=3000, overrides=small.split(), quiet=True)
    assert run.score > 9.5  # of 10; chance gives 2.5


def test_a_warm_start_keeps_its_support_when_the_first_reward_is_small(build):
    rewards = {"rewards": [0] * 20 + [0.1] + [100] * 9, "length": 30}
    keys = "agent=c51 env=toys:Scripted num_envs=1 eval.episodes=0 agent.batch_size=4"
    first = dqn.train(
        overrides=f"{keys} agent.learning_starts=30".split(), steps=32, env_kwargs=rewards
    )
    second = build(f"{keys} agent.learning_starts=4 agent.warm_start={first}", env_kwargs=rewards)
    before = second.weights()["head.support"][-1]
    assert until_step(second, 21).weights()["head.support"][-1] == before > 1000
