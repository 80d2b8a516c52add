"""The switches that `agent=fast` is made of outside Atari, and the presets that choose them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from switches import TINY
from training import until_step, until_updates

from dqn.agent.exploration import Choice, EZGreedy


@pytest.mark.parametrize(("env", "preset"), [("Pong", "dqn"), ("CartPole-v1", "fast")])
def test_the_default_agent_follows_the_environment(configure, env, preset):
    assert configure(f"env={env}") == configure(f"env={env} agent={preset}")


def test_the_default_takes_any_target_rule(configure):
    sarsa, monte_carlo = (
        configure(f"env=CartPole-v1 agent.target={rule}").agent for rule in ("sarsa", "monte_carlo")
    )
    assert not sarsa.cuts_returns and not monte_carlo.cuts_returns
    assert replace(sarsa, target="monte_carlo", n_step=1) == monte_carlo


def choose(rule, rng, epsilon, mask=None, envs=20_000):
    """Action 0 is the greedy one."""
    q = np.tile(np.float32([1, 0, 0, 0]), (envs, 1))
    return rule(Choice(np.zeros((envs, 1)), 4, 0, epsilon, rng, lambda _: q, mask))


def test_a_random_action_is_held_for_k_steps_in_proportion_to_one_over_k_squared():
    rule, rng = EZGreedy(longest=3), np.random.default_rng(0)
    first = choose(rule, rng, epsilon=1)
    later = np.array([choose(rule, rng, epsilon=0) for _ in range(4)])[:, first > 0]
    assert np.isin(later - first[first > 0], 0)[later > 0].all()
    lengths = 1 + (later > 0).sum(0)
    shares = np.bincount(lengths, minlength=5)[1:] / len(lengths)
    np.testing.assert_allclose(shares, np.array([36, 9, 4, 0]) / 49, atol=0.01)


def test_a_held_action_is_dropped_once_it_is_illegal():
    rule, rng = EZGreedy(), np.random.default_rng(0)
    mask = np.ones((20_000, 4), bool)
    choose(rule, rng, 1, mask)
    mask[:, 3] = False
    assert set(choose(rule, rng, 0, mask)) == {0, 1, 2}
    mask[:, 3] = True
    assert 3 not in choose(rule, rng, 0, mask)


@pytest.mark.parametrize(("waits", "start"), [(True, 21), (False, 8)])
def test_the_schedules_wait_for_the_first_reward(build, waits, start):
    training = build(
        "env=toys:Scripted num_envs=1 agent.learning_starts=8 agent.train_every=1 agent.lr=1e-3 "
        "agent.epsilon.end=0 agent.epsilon.steps=40 agent.lr_decay.to=0 agent.lr_decay.steps=40 "
        f"agent.batch_size=2 agent.wait_for_reward={waits}",
        env_kwargs={"rewards": [0] * 20 + [-1] + [0] * 19, "length": 40},
    )
    metrics = until_step(training, 31).metrics()
    assert metrics["train/epsilon"] == pytest.approx(1 - (31 - start) / 40)
    assert metrics["train/lr"] == pytest.approx(1e-3 * (1 - (30 - start) / 40))


def test_the_policy_is_a_moving_average_of_the_weights(build):
    keys = "env=CartPole-v1 num_envs=1 agent.train_every=1 agent.learning_starts=8 agent.hidden=8"
    training, wanted = build(f"{keys} agent.batch_size=4 agent.weight_averaging=0.25"), 0
    for _ in training:
        latest = training.agent.learner.online.hidden.weight.detach().clone()
        share = min(1, 4 / max(training.updates, 1))
        wanted = (1 - share) * wanted + share * latest
        if training.updates == 60:
            break
    found = torch.from_numpy(training.weights()["hidden.weight"])
    assert torch.allclose(found, wanted, atol=1e-6) and not torch.allclose(found, latest, atol=1e-3)


def test_a_buffer_of_infinities_is_not_averaged(build):
    class Masked(torch.nn.Module):
        def __init__(self, shape):
            super().__init__()
            self.register_buffer("mask", torch.tensor([0, 0, 0, -torch.inf]))

        def forward(self, observation):
            return (observation + self.mask).softmax(1)

    training = until_step(build("env=CartPole-v1 agent.learning_starts=16", network=Masked), 200)
    assert np.isfinite(training.policy.q_values([[0, 0, 0, 0]])).all()


def test_the_moments_of_a_dead_unit_never_become_denormal(build):
    training = build(f"env=CartPole-v1 {TINY} agent=dqn agent.train_every=0.125")
    learner, tiny = until_updates(training, 16).agent.learner, torch.finfo().tiny
    learner.online.hidden.bias.detach()[:4] = -1e4
    mean = learner.optimizer.tensors()["hidden.weight.mean"]
    assert mean[:4].any()
    for updates in range(32, 1000, 16):
        until_updates(training, updates)
        assert not ((mean != 0) & (mean.abs() < tiny)).any()
    assert mean[4:].any() and not mean[:4].any()
