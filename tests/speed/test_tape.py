"""A replayed update against the same update in Python."""

import pytest
import torch
from switches import SWITCHES, TINY

from dqn.speed import tape
from dqn.speed.capture import Captured

CPU = torch.device("cpu")
MORE = [
    "agent=rainbow",
    "agent=nature",
    "agent.replay.store=lz4",
    "agent.target_sync=0",
    "env=FrozenLake-v1 agent.standardize_inputs=true",
    "precision=bfloat16",
]


def trained(build, overrides):
    trainer = build(f"env=CartPole-v1 {TINY} num_envs=3 agent.train_every=1 {overrides}").trainer
    while trainer.steps < 90:
        trainer.step()
    return trainer


@pytest.mark.parametrize("switch", SWITCHES + MORE)
def test_a_replay_gives_the_bits_of_the_eager_update(build, caplog, switch):
    eager, taped = (trained(build, f"{switch} capture={on}") for on in (False, True))
    calls = (*taped._update.values(), *taped._learn.values())
    assert any(getattr(call, "active", False) for call in calls) and taped._greedy.active
    assert not isinstance(eager._greedy, Captured) and not caplog.text
    for name, tensor in eager.tensors().items():
        assert tensor.equal(taped.tensors()[name]), name


def test_a_function_that_reads_values_runs_eagerly(caplog):
    call = Captured("it", lambda x: x * float(x.sum()), [], CPU, tape.record_tape)
    assert [call(torch.tensor([x])).item() for x in (2.0, 3.0)] == [4, 9]
    assert "depends on a tensor's values" in caplog.text


def test_a_function_with_large_buffers_is_not_kept(caplog, monkeypatch):
    monkeypatch.setattr(tape, "MOST_BYTES", 100)
    small, large = (Captured("it", torch.neg, [], CPU, tape.record_tape) for _ in range(2))
    assert small(torch.ones(25)).sum() == -25 and large(torch.ones(26)).sum() == -26
    assert small.active and not large.active and not caplog.text


def test_a_users_loss_runs_its_python_every_time(build):
    trainer = build("env=CartPole-v1 agent.loss=dqn.agent.losses:huber").trainer
    assert not any(isinstance(call, Captured) for call in trainer._update.values())
