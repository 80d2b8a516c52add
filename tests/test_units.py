"""An environment's units do not matter."""

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from training import until_step

import dqn
from dqn.layout import Part
from dqn.networks.inputs import Inputs

SHORT = "agent.learning_starts=320 agent.epsilon.steps=320 agent.target_sync=64"


class Rescaled(gymnasium.Wrapper):
    """CartPole in other units. It pays nothing in its first `silent` steps."""

    def __init__(self, reward=1.0, angle=1.0, silent=0):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.reward, self.units, self.silent = reward, np.float32([1, 1, angle, 1]), silent
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        return observation * self.units, info

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.silent -= 1
        return observation * self.units, reward * self.reward * (self.silent < 0), *rest


def actions_and_q(build, overrides, steps, **units):
    training = until_step(build(overrides, env=Rescaled, env_kwargs=units), steps)
    actions = training.replay.export(range(training.replay.written))["action"]
    state = np.float32([0.01, 0.1, 0.02 * units.get("angle", 1), -0.1])
    return actions, training.policy.q_values([state]) / units.get("reward", 1)


@pytest.mark.parametrize(
    ("overrides", "steps", "silent"),
    [
        ("agent=fast", 4000, 0),
        (f"agent=fast {SHORT}", 1280, 40),  # the first reward comes after learning has started
        *[(f"agent={preset} {SHORT}", 640, 0) for preset in ("dqn", "per", "munchausen", "btr")],
    ],
)
def test_a_power_of_two_changes_no_action(build, overrides, steps, silent):
    actions, q = actions_and_q(build, overrides, steps, silent=silent)
    for units in ({"reward": 2.0**10, "angle": 2.0**-9}, {"reward": 2.0**-12, "angle": 2.0**11}):
        scaled_actions, scaled_q = actions_and_q(build, overrides, steps, silent=silent, **units)
        assert np.array_equal(scaled_actions, actions) and np.array_equal(scaled_q, q)


@pytest.mark.parametrize(
    ("switch", "units"),
    [("standardize_inputs=false", {"angle": 512}), ("normalize_targets=false", {"reward": 512})],
)
def test_without_scaling_it_does(build, switch, units):
    overrides = f"agent=fast {SHORT} agent.{switch}"
    one, other = (actions_and_q(build, overrides, 800, **given)[0] for given in ({}, units))
    assert not np.array_equal(one, other)


@settings(max_examples=25)
@given(sizes=st.lists(st.integers(1, 9), min_size=2, max_size=5), seed=st.integers(0, 99))
def test_running_statistics_equal_those_of_all_the_data(sizes, seed):
    data = np.random.default_rng(seed).normal([1e4, 0, 7], [10, 1e-3, 0], (sum(sizes), 3))
    data, inputs = data.astype("float32"), Inputs(Part("vector", (3,), "float32"), False, "running")
    for batch in torch.from_numpy(data).split(sizes):
        inputs.observe(batch)
    moving = data[:, :2].astype(float)
    wanted = (moving - moving.mean(0)) / np.maximum(moving.std(0), np.ptp(moving, axis=0) / 5)
    found = inputs(torch.from_numpy(data)).numpy()
    np.testing.assert_allclose(found[:, :2], wanted, atol=0.02)
    assert not found[:, 2].any()


def test_an_input_that_was_constant_enters_gently():
    inputs = Inputs(Part("vector", (1,), "float32"), False, "running")
    inputs.observe(torch.full((10_000, 1), 3.0))
    assert inputs(torch.tensor([[1e6]])) == 0
    inputs.observe(torch.tensor([[1003.0]]))
    assert inputs(torch.tensor([[1003.0], [1e9]]))[:, 0].tolist() == pytest.approx([5, 10], 1e-3)


def test_each_channel_of_an_image_has_its_own_scale_in_every_frame_of_a_stack():
    part = Part("image", (4, 2, 2), "uint8", stack=2, scale=1 / 255)
    background = torch.arange(8, dtype=torch.uint8).view(2, 2, 2).clamp(max=4)
    frames = torch.stack([background, background + torch.tensor([2, 200])[:, None, None]]).byte()
    for raw_pixels in (False, True):
        inputs = Inputs(part, raw_pixels, "running")
        inputs.observe(frames)
        seen = inputs(frames.view(1, 4, 2, 2)) * (part.scale if raw_pixels else 1)
        np.testing.assert_allclose(seen[0].flatten(1).T, [[-1, -1, 1, 1]] * 4, 1e-5)


def test_a_late_first_reward_sets_the_unit_and_survives_a_resume():
    keys = f"env=toys:Scripted num_envs=1 eval.episodes=0 agent.batch_size=4 {SHORT}".split()
    keys += ["agent.learning_starts=8"]
    rewards = {"rewards": [0] * 24 + [500] + [0] * 9, "length": 34}
    whole, half = (dqn.train(overrides=keys, steps=n, env_kwargs=rewards) for n in (34, 20))
    dqn.resume(half, steps=34, imports="toys")
    for run in (whole, half):
        assert dqn.training.policy.read_weights(run.directory)[0]["reward_unit"] == 100  # 500 / √25
    states = [[0, 0, 23], [0, 0, 24]]
    assert np.array_equal(dqn.load(whole).q_values(states), dqn.load(half).q_values(states))


def test_an_auxiliary_loss_keeps_its_weight_beside_a_normalised_td_loss(build):
    """(100 − Q)² + 3 Q² is least at Q = 25."""
    keys = "agent=dqn env=toys:OneState env_kwargs.reward=100 agent.gamma=0 agent.hidden=8"
    training = build(
        f"{keys} agent.lr=1e-2 agent.learning_starts=0 agent.batch_size=8",
        auxiliary=lambda update: 3 * update.values.q[:, 0] ** 2,
    )
    assert until_step(training, 1600).policy.q_values([0]).item() == pytest.approx(25, rel=0.02)


def test_the_unit_is_fitted_even_if_the_first_reward_has_left_the_replay(build):
    keys = "env=toys:Scripted num_envs=1 agent.replay.capacity=16 agent.learning_starts=20"
    training = build(keys, env_kwargs={"rewards": [400] + [0] * 29, "length": 30})
    assert until_step(training, 32).weights()["reward_unit"] == 100  # 400 / √16


def test_diverging_values_cannot_raise_their_own_scale(build):
    def runaway(batch, q_online, q_target):
        return batch.reward + 2 * q_online(batch.next_observation).max().q.abs()

    keys = "agent=dqn env=toys:OneState agent.gamma=0.5 agent.hidden=8 agent.learning_starts=0"
    training = until_step(build(f"{keys} agent.lr=0.1", target=runaway), 1600)
    assert training.policy.q_values([0]).item() > 100
    assert training.agent.learner.online.normalizer.scale <= 8  # 4 × 1 / (1 − 0.5)
