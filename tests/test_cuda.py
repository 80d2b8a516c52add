"""`pytest -m cuda`: the whole GPU check."""

import numpy as np
import pytest
import small_mdp
import torch
from switches import SWITCHES, TINY

import dqn
from dqn.runs import lifecycle
from dqn.speed.capture import Captured

pytestmark = pytest.mark.cuda

PONG = "env=Pong num_envs=4 agent.learning_starts=200 agent.replay.capacity=300 eval.episodes=0"
RUNS = [
    *(f"env=CartPole-v1 {TINY} {switch}" for switch in SWITCHES),
    *(f"{PONG} agent={preset}" for preset in ("dqn", "nature", "rainbow", "iqn", "btr")),
    f"{PONG} agent=rainbow agent.replay.store=lz4",
    f"{PONG} precision=bfloat16",
    f"{PONG} agent=fast num_envs=16",  # two updates in one graph
]


@pytest.mark.parametrize("overrides", RUNS)
def test_graphs_are_used_and_the_host_waits_only_for_actions(build, caplog, overrides):
    trainer = build(f"{overrides} device=cuda agent.epsilon.start=0.1").trainer
    while trainer.updates < 3:
        trainer.step()
    on_device = trainer.replay.device.type == "cuda"
    assert on_device == ("lz4" not in overrides)
    assert trainer._greedy.active and (trainer._update if on_device else trainer._learn)[1].active
    assert "eagerly" not in caplog.text
    if on_device:
        trainer._greedy = lambda observation: torch.zeros(len(observation), dtype=torch.int64)
        torch.cuda.set_sync_debug_mode("error")
        try:
            for _ in range(100):
                trainer.step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert np.isfinite(list(trainer.metrics().values())).all()


@pytest.mark.parametrize("overrides", RUNS)
def test_a_seed_repeats_and_a_resume_is_exact(configure, overrides):
    whole, half = (
        lifecycle.start(configure(f"{overrides} device=cuda steps={steps}")) for steps in (600, 400)
    )
    dqn.resume(half.directory, steps=600)
    files = [(run.directory / "policy.safetensors").read_bytes() for run in (whole, half)]
    assert files[0] == files[1]


def test_a_run_moves_between_devices(configure, caplog):
    run = lifecycle.start(configure(f"{PONG} agent=rainbow device=cuda steps=400"))
    dqn.resume(run.directory, steps=440, overrides=["device=cpu"])
    dqn.resume(run.directory, steps=480, overrides=["device=cuda"])
    assert run.summary["steps"] == 480
    assert "may not be exact" in caplog.text


def test_the_captured_update_finds_the_optimal_values(build):
    job = build(f"{small_mdp.OVERRIDES} device=cuda")
    while job.steps < 16_000:
        job.trainer.step()
    assert np.abs(job.policy.q_values(range(3)) / small_mdp.optimal_q() - 1).max() < 0.05


def test_a_failed_capture_falls_back_with_a_working_generator(caplog):
    def reads_back(x):
        return torch.rand_like(x) * 0 + x * float(x.sum())

    device = torch.device("cuda", 0)
    earlier, ones = Captured("noise", torch.rand_like, [], device), torch.ones(2, device=device)
    first = earlier(ones).clone()
    assert Captured("the test", reads_back, [], device)(ones).tolist() == [2, 2]
    assert not earlier(ones).equal(first)
    assert "Running eagerly" in caplog.text
