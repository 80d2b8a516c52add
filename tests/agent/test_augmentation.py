"""DrQ's shifted images."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from switches import TINY
from training import assert_same_state, until_updates

import dqn
from dqn.batch import Batch
from dqn.layout import Layout, Part
from dqn.networks.augmentation import augment, shift

SIDES = st.integers(1, 9)


@settings(max_examples=60)
@given(st.integers(1, 8), SIDES, SIDES, st.sampled_from(["uint8", "float32"]))
def test_a_shift_is_a_crop_of_the_image_padded_with_its_edge(channels, height, width, dtype):
    rng = np.random.default_rng(height)
    images = rng.integers(256, size=(3, channels, height, width)).astype(dtype)
    down, right = rng.integers(-4, 5, (2, 3))
    padded = np.pad(images, [(0, 0), (0, 0), (4, 4), (4, 4)], "edge")
    wanted = [padded[i, :, 4 - down[i] :, 4 - right[i] :][:, :height, :width] for i in range(3)]
    assert np.array_equal(shift(*map(torch.from_numpy, (images, down, right))), wanted)


def test_shifts_are_uniform_up_to_4_pixels_and_brightness_is_a_clipped_normal():
    torch.manual_seed(0)
    images = torch.zeros(1000, 1, 84, 84, dtype=torch.uint8)
    images[:, :, 40, 40] = 250
    layout = Layout.single(Part("image", (1, 84, 84), "uint8"), 2)
    batch = augment(Batch(images, None, None, None, images, None, None), layout)
    brightest, place = torch.cat([batch.observation, batch.next_observation]).flatten(1).max(1)
    assert set(place.tolist()) == {84 * y + x for y in range(36, 45) for x in range(36, 45)}
    for moved in (place // 84, place % 84):
        assert moved.bincount()[36:].numpy() == pytest.approx([2000 / 9] * 9, rel=0.2)
    assert (place[:1000] == place[1000:]).sum() < 30  # 12 by chance
    assert [brightest.min(), brightest.max()] == pytest.approx([225, 275])
    assert brightest.std() == pytest.approx(250 * 0.05 * 0.959, rel=0.05)


def test_only_the_updates_images_change(build):
    seen = []

    def watch(update):
        seen.append(update.batch.observation)
        return update.batch.reward * 0

    keys = f"env=tasks:Signpost observation_keys=[sensors] {TINY} agent.augment=true"
    training = until_updates(build(keys, auxiliary=watch), 2)
    stored = training.replay.gather(torch.arange(len(training.replay))).observation
    for name, part in training.envs.layout.parts.items():
        is_stored = (seen[-1][name][:, None] == stored[name]).flatten(2).all(2).any(1)
        assert is_stored.tolist() == [part.kind != "image"] * 4
    actor, observation = training.agent.actor, training.envs.observation
    assert np.array_equal(actor.q_values(observation), actor.q_values(observation))


def test_the_recorded_update_draws_new_shifts_as_the_plain_one_does(build):
    keys = f"env=toys:pixels {TINY} agent=drq precision=float32"
    plain, recorded = (until_updates(build(f"{keys} capture={on}"), 5) for on in (False, True))
    assert "recorded updates" in recorded.shortcuts.in_use()
    assert_same_state(plain, recorded)


def test_without_images_it_is_refused(build):
    with pytest.raises(dqn.BadInput, match=r"agent.augment shifts images.*vector"):
        build("agent=drq env=CartPole-v1")
