"""PQN: its λ-returns, its schedule, and all that it shares with the other agents."""

import itertools

import numpy as np
import pytest
import small_mdp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import fingerprint
from switches import TINY_PQN
from torch import nn
from training import assert_same_state, until_step, weights

import dqn
from dqn.agent.optimizers import RAdam
from dqn.agent.targets import lambda_returns
from dqn.device import HOST, upload_observation
from tabular import returns as textbook


def column(*values):
    return torch.tensor(values)[:, None]


def test_the_lambda_return_by_hand():
    """Step 1 terminates, step 3 meets a time limit, and step 5 is the rollout's last."""
    reward, value = column(1.0, 2, 3, 4, 5, 6), column(10.0, 99, 30, 40, 50, 60)
    discount, goes_on = column(0.5, 0, 0.5, 0.5, 0.5, 0.5), column(1, 0, 1, 0, 1, 1).bool()
    found = lambda_returns(reward, discount, value, goes_on, 0.25).flatten().tolist()
    assert found == [1 + 0.5 * (7.5 + 0.5), 2, 3 + 0.5 * (22.5 + 6), 24, 5 + 0.5 * (37.5 + 9), 36]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1), st.floats(0, 1))
def test_the_lambda_return_gives_the_tabular_forward_view(episodes, lam):
    """The textbook's episodes terminate, so a time limit's γ V(s′) joins its last reward."""
    rng, gamma = np.random.default_rng(len(episodes)), 0.9
    v, rows, visited, change = rng.normal(size=5), [], [], np.zeros(5)
    for length, terminates in episodes:
        states, rewards = rng.integers(5, size=length + 1), rng.normal(size=length)
        for t, reward in enumerate(rewards):
            goes_on = t < length - 1
            rows.append([reward, gamma * (goes_on or not terminates), v[states[t + 1]], goes_on])
        rewards[-1] += 0 if terminates else gamma * v[states[-1]]
        change += textbook.forward_view(states[:-1], rewards, v, gamma, lam)
        visited += states[:-1].tolist()
    found = lambda_returns(*torch.tensor(np.array(rows)).T[:, :, None], lam).flatten().numpy()
    np.testing.assert_allclose(np.bincount(visited, found - v[visited], 5), change, atol=1e-9)


def with_bonus(batch, q_online, q_target):
    return batch.reward + 3 + batch.discount * q_target(batch.next_observation).max()


@pytest.mark.parametrize(
    ("overrides", "rule"),
    [
        ("env=small_mdp:SmallMDP", None),
        ("env=small_mdp:SmallMDP", with_bonus),
        ("env=small_mdp:SmallMDP agent.target=sarsa", None),
        ("env=small_mdp:SmallMDP agent.cut_returns=true", None),
        ("env=tasks:Cards", None),
        ("env=tasks:Inventory frame_stack=3", None),
    ],
)
def test_each_rollouts_returns_equal_those_of_a_naive_twin(build, overrides, rule):
    """The twin keeps whole observations in lists, and sums forwards from each step."""
    fixed = "agent.standardize_inputs=false agent.reward_unit=1 agent.lam=0.6 agent.gamma=0.9"
    own = {"target": rule} if rule else {}
    training = build(f"{TINY_PQN} {fixed} agent.rollout_steps=7 {overrides}", **own)
    agent, envs, steps, endings = training.agent, training.envs, [], set()

    def q(observation):
        return agent.learner.online.q_values(upload_observation(observation, HOST)).numpy()

    def naive(t, env, last):
        (_, _, step), (_, taken, _) = steps[t], steps[t + 1]
        values = q(step.final if step.ended[env] else step.observation)[env]
        reward = step.reward[env] + (3 if rule else 0)
        endings.add((bool(step.ended[env]), bool(step.terminal[env])))
        if step.terminal[env]:
            return reward
        value = values[taken[env]] if "sarsa" in overrides and not step.ended[env] else values.max()
        is_cut = "cut" in overrides and values[taken[env]] < values.max()
        if step.ended[env] or t == last or is_cut:
            return reward + 0.9 * value
        return reward + 0.9 * (0.4 * value + 0.6 * naive(t + 1, env, last))

    for t in range(64):
        observation = envs.observation
        steps.append((observation, actions := agent.act(observation), None))
        if t and t % 7 == 0:
            wanted = [naive(i, env, t - 1) for i in range(t - 7, t) for env in range(2)]
            found = agent.returns(agent.replay.latest(7))
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
        envs.send(actions)
        agent.learn()
        steps[-1] = (observation, actions, envs.recv()[0])
        agent.observe(*steps[-1])
    assert len(endings) >= (3 if "MDP" in overrides else 2)


def test_a_rule_that_is_put_in_later_gives_the_same_returns(build):
    keys = f"env=CartPole-v1 {TINY_PQN}"
    named, replaced = build(keys, target=with_bonus), build(keys)
    replaced.agent.learner.target_rule = with_bonus
    for training in (named, replaced):
        torch.manual_seed(0)
        until_step(training, 10)
    assert_same_state(named, replaced)


def test_inputs_are_fitted_to_a_rollout_of_one_step(build):
    keys = "agent.rollout_steps=1 num_envs=8 agent.standardize_inputs=true"
    training = build(f"env=CartPole-v1 {TINY_PQN} {keys}")
    first = training.envs.observation
    found = until_step(training, 16).weights()["inputs.mean"][0]
    np.testing.assert_allclose(found, first.mean(0), atol=1e-6)


def test_each_epoch_visits_the_whole_rollout_once_and_a_partial_one_never(build):
    training = build(f"env=CartPole-v1 {TINY_PQN} agent.rollout_steps=5 agent.batch_size=4")
    agent, batches = training.agent, []
    agent.update = lambda slots, returns: batches.append(slots.tolist())
    agent.check_finite = lambda: None
    assert until_step(training, 10).updates == 0
    rollout = agent.replay.latest(5).tolist()
    assert until_step(training, 20).updates == 6
    assert list(map(len, batches)) == [4, 3, 3] * 2
    first, second = (list(itertools.chain(*epoch)) for epoch in (batches[:3], batches[3:]))
    assert first != second and sorted(first) == sorted(second) == rollout


def test_with_lambda_0_it_finds_the_optimal_values(build):
    training = build(
        f"agent=pqn env=small_mdp:SmallMDP agent.gamma={small_mdp.GAMMA} agent.lam=0 num_envs=16 "
        "agent.rollout_steps=16 agent.hidden=32 agent.lr=2e-2 agent.lr_decay.steps=12000 "
        "agent.lr_decay.to=0.05 agent.epsilon.end=1"
    )
    q = until_step(training, 16_000).policy.q_values(range(3))
    worst = np.abs(q / small_mdp.optimal_q() - 1).max()
    print(f"pqn: {worst:.1%}")
    assert worst < 0.08


def test_a_rewards_unit_does_not_matter(build):
    small, large = (
        until_step(build(f"env=toys:OneState env_kwargs.reward={unit} {TINY_PQN}"), 80)
        for unit in (2**-12, 2**12)
    )
    assert small.policy.q_values([0]) * 2**24 == pytest.approx(large.policy.q_values([0]), 1e-3)


@pytest.mark.parametrize(
    "overrides",
    [
        "env=CartPole-v1 agent.noisy=true agent.dueling=true agent.munchausen=true",
        "env=tasks:Inventory frame_stack=2 agent.exploration=ez_greedy agent.cut_returns=true",
        "env=toys:pixels agent.augment=true",
    ],
)
def test_a_run_resumes_exactly_from_any_step_of_a_rollout(overrides):
    words = f"{TINY_PQN} {overrides} device=cpu eval.episodes=0".split()
    whole, parts = (dqn.train(overrides=words, steps=steps, quiet=True) for steps in (44, 6))
    for steps in (16, 18, 28, 44):
        dqn.resume(parts, steps=steps, imports=["tasks", "toys"], quiet=True)
    assert fingerprint(parts.directory) == fingerprint(whole.directory)
    assert parts.summary["exact"] and parts.summary["updates"] == 5 * 4


def test_workers_and_shortcuts_change_nothing(build):
    keys = f"env=tasks:Inventory {TINY_PQN} agent.batch_size=3"
    plain, other = (
        until_step(build(f"{keys} {more}"), 40) for more in ("capture=false", "env_workers=1")
    )
    assert "recorded returns" in other.shortcuts.in_use()
    assert_same_state(plain, other)


def test_users_parts_are_used(build):
    calls = set()

    def loss(q, target):
        calls.add("loss")
        return (q - target).abs()

    def auxiliary(update):
        calls.add("auxiliary")
        return update.online(update.batch.next_observation).q.square().mean(1)

    def exploration(choice):
        calls.add("exploration")
        return choice.q.argmin(1)

    parts = {"loss": loss, "auxiliary": auxiliary, "exploration": exploration}
    training = build(f"env=CartPole-v1 {TINY_PQN}", network=lambda s: nn.Linear(*s, 6), **parts)
    before = weights(training)
    calls.clear()
    assert not before.equal(weights(until_step(training, 10))) and calls == set(parts)


@pytest.mark.parametrize(
    "switch",
    [
        *("replay.prioritized=true", "replay.capacity=1000", "replay.store=lz4", "train_every=4"),
        *("n_step=3", "tau=0.1", "learning_starts=100", "target_sync=100", "double=true"),
        *("head=c51", "target=monte_carlo"),
    ],
)
def test_a_switch_that_needs_a_replay_is_refused_with_its_reason(configure, switch):
    with pytest.raises(dqn.BadInput, match=f"agent.{switch} .*rollouts"):
        configure(f"agent=pqn env=CartPole-v1 agent.{switch}")


@pytest.mark.parametrize("switch", ["lam=0.5", "epochs=2", "train_every=null"])
def test_a_switch_that_needs_rollouts_is_refused(configure, switch):
    with pytest.raises(dqn.BadInput, match=f"agent.{switch} .*agent=pqn"):
        configure(f"agent=dqn agent.{switch}")


def test_a_rollout_too_large_for_memory_is_refused(build, monkeypatch):
    monkeypatch.setattr("dqn.machine.usable_memory", lambda: 10**8)
    with pytest.raises(dqn.BadInput, match=r"agent.rollout_steps=16384 needs about"):
        build("agent=pqn env=tasks:Quadrant agent.rollout_steps=16384")


@pytest.mark.parametrize("network", ["nature", "impala", "mlp"])
def test_layer_norm_comes_before_every_relu(build, network):
    training = build(f"env=tasks:Quadrant {TINY_PQN} agent.network={network} agent.hidden=[8,6]")
    online, means = training.agent.learner.online, []
    relus = [module for module in online.modules() if isinstance(module, nn.ReLU)]
    for relu in relus:
        relu.register_forward_pre_hook(lambda _, inputs: means.append(inputs[0].flatten(1).mean(1)))
    online.q_values(upload_observation(training.envs.observation, HOST))
    assert len(means) == len(relus) > 1 and torch.cat(means).abs().max() < 1e-5


def test_radam_follows_pytorchs_after_the_first_five_steps(configure):
    ours, theirs = (torch.zeros(7, requires_grad=True) for _ in range(2))
    optimizer = RAdam({"weight": ours}, configure("agent=pqn agent.lr=0.1").agent)
    reference = torch.optim.RAdam([theirs], lr=0.1)
    for step, gradient in enumerate(torch.randn(60, 7, generator=torch.Generator().manual_seed(0))):
        with torch.no_grad():
            optimizer.step([gradient])
            theirs.grad = gradient
            reference.step()
            if step < 5:
                theirs.zero_()
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-5)
