"""Switches and presets, in every pair and through the whole app."""

import numpy as np
import pytest
import torch
from host_reads import assert_no_host_read
from switches import MEANINGLESS, PAIRS, TINY

import dqn
from dqn.config.compose import CONFIGS
from dqn.runs import lifecycle

PRESETS = sorted(p.stem for p in CONFIGS.glob("agent/*.yaml") if "algorithm" not in p.read_text())


@pytest.mark.parametrize("pair", PAIRS)
def test_each_pair_trains_saves_loads_and_reads_nothing_back(configure, monkeypatch, pair):
    jobs, make_training = [], lifecycle.make_training
    monkeypatch.setattr(
        lifecycle, "make_training", lambda *a: jobs.append(make_training(*a)) or jobs[0]
    )
    run = lifecycle.start(configure(f"env=CartPole-v1 steps=40 {TINY} {pair}"), quiet=True)
    assert run.summary["updates"] == 6
    observations = np.random.default_rng(0).normal(size=(3, 4))
    q = dqn.load(run.directory).q_values(observations)
    assert np.isfinite(q).all()
    assert np.array_equal(q, jobs[0].policy.q_values(observations))
    assert_no_host_read(jobs[0].trainer)


@pytest.mark.parametrize("pair", MEANINGLESS)
def test_a_pair_without_meaning_is_refused(configure, pair):
    with pytest.raises(dqn.BadInput) as refusal:
        configure(" ".join(pair))
    assert all(switch.split("=")[0] in str(refusal.value) for switch in pair)


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_learns_on_pong_without_a_host_read(build, preset):
    small = "num_envs=1 agent.batch_size=2 agent.learning_starts=30 agent.replay.capacity=64"
    job = build(f"agent={preset} {small} agent.replay.store=raw")
    before = job.weights()["output.weight"].copy()
    while not job.updates:
        job.trainer.step()
    assert np.isfinite(list(job.metrics().values())).all()
    assert not np.array_equal(before, job.weights()["output.weight"])
    assert_no_host_read(job.trainer)


@pytest.mark.parametrize(
    "read", [float, lambda x: x.reshape(1)[x.reshape(1) > 0].sum(), lambda x: x * torch.tensor(2.0)]
)
def test_the_host_read_check_can_fail(build, read):
    trainer = build(f"env=CartPole-v1 {TINY}").trainer
    assert_no_host_read(trainer)
    rule = trainer.learner._rule
    trainer.learner._rule = lambda batch, *nets: (read(batch.reward.sum()), rule(batch, *nets))[1]
    with pytest.raises((RuntimeError, AssertionError)):
        assert_no_host_read(trainer)


@pytest.mark.parametrize("preset", ["rainbow", "btr", "fast"])
def test_bfloat16_follows_float32(build, preset):
    losses = []
    for precision in ("float32", "bfloat16"):
        job = build(f"agent={preset} env=toys:pixels {TINY} precision={precision} num_envs=1")
        while not job.updates:
            job.trainer.step()
        losses.append(job.metrics()["train/loss"])
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.05)


def test_presets_never_set_the_protocol(configure):
    assert {configure(f"agent={preset}").atari.protocol for preset in PRESETS} == {"sticky"}
