"""Switches and presets, in every pair and through the whole app."""

import numpy as np
import pytest
import torch
from host_reads import assert_no_host_read
from switches import MEANINGLESS, PAIRS, TINY
from training import until_step, until_updates, weights

import dqn
from dqn.config.compose import CONFIGS

PRESETS = sorted(p.stem for p in CONFIGS.glob("agent/*.yaml") if "algorithm" not in p.read_text())


@pytest.mark.parametrize("pair", PAIRS)
def test_each_pair_trains_saves_loads_and_reads_nothing_back(build, pair):
    overrides = f"env=CartPole-v1 steps=40 device=cpu {TINY} {pair}"
    run = dqn.train(overrides=overrides.split(), quiet=True)
    assert run.summary["updates"] == 6
    plain = until_step(build(f"{overrides} capture=false"), 40)
    observations = np.random.default_rng(0).normal(size=(3, 4))
    q = dqn.load(run.directory).q_values(observations)
    assert np.isfinite(q).all()
    assert np.array_equal(q, plain.policy.q_values(observations))
    assert_no_host_read(plain)


@pytest.mark.parametrize("pair", MEANINGLESS)
def test_a_pair_without_meaning_is_refused(configure, pair):
    with pytest.raises(dqn.BadInput) as refusal:
        configure(" ".join(pair))
    assert all(switch.split("=")[0] in str(refusal.value) for switch in pair)


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_learns_on_pong_without_a_host_read(build, preset):
    small = "agent.learning_starts=30 agent.replay.capacity=64 agent.replay.store=raw"
    small = "agent.rollout_steps=4" if preset == "pqn" else small
    training = build(f"agent={preset} {small} num_envs=1 agent.batch_size=2 capture=false")
    before = weights(training)
    assert not before.equal(weights(until_updates(training, 1)))
    assert np.isfinite(list(training.metrics().values())).all()
    assert_no_host_read(training)


@pytest.mark.parametrize(
    "read", [float, lambda x: x.reshape(1)[x.reshape(1) > 0].sum(), lambda x: x * torch.tensor(2.0)]
)
def test_the_host_read_check_can_fail(build, read):
    def reading(update):
        return read(update.batch.reward.sum()) + update.batch.reward

    training = build(f"env=CartPole-v1 {TINY} capture=false", auxiliary=reading)
    with pytest.raises((RuntimeError, AssertionError)):
        assert_no_host_read(training)


@pytest.mark.parametrize("preset", ["rainbow", "btr", "fast"])
def test_bfloat16_follows_float32(build, preset):
    losses = []
    for precision in ("float32", "bfloat16"):
        training = build(f"agent={preset} env=toys:pixels {TINY} precision={precision} num_envs=1")
        losses.append(until_updates(training, 1).metrics()["train/loss"])
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.05)


def test_presets_never_set_the_protocol(configure):
    assert {configure(f"agent={preset}").atari.protocol for preset in PRESETS} == {"sticky"}


@pytest.mark.parametrize(
    ("keys", "precision"),
    [
        ("agent.hidden=256", "bfloat16"),
        ("agent.hidden=256 agent.standardize_inputs=false", "float32"),
        ("env=Taxi-v4", "float32"),
    ],
)
def test_only_a_wide_mlp_with_scaled_inputs_gets_bfloat16(build, monkeypatch, keys, precision):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    assert build(f"env=CartPole-v1 {keys} capture=false").machine["precision"] == precision
