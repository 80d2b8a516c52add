"""The check around a CUDA graph, with recorders that stand in for CUDA's."""

import pytest
import torch

from dqn.speed.capture import Captured

CPU = torch.device("cpu")


def faithful(call):
    for _ in range(3):  # as in a real warm-up, these change the state
        output = call()
    return lambda: output.copy_(call()), output


def frozen(call):
    """Like a graph in which a value read by the host was baked in."""
    return lambda: None, call()


def failing(call):
    call()
    raise RuntimeError("operation not permitted when stream is capturing\nmore")


def weights_after(build, record):
    job = build(
        "agent=rainbow env=CartPole-v1 agent.hidden=8 agent.learning_starts=64 capture=false"
    )
    trainer = job.trainer
    if record:
        state = trainer.tensors().values()
        trainer._update[1] = Captured("the update", trainer._update[1], state, CPU, record)
        trainer._greedy = Captured("acting", trainer._greedy, [], CPU, faithful)
    while job.steps < 160:
        trainer.step()
    return trainer


@pytest.mark.parametrize(
    ("record", "said"),
    [(faithful, None), (frozen, "differs from the eager one"), (failing, "not permitted")],
)
def test_capturing_leaves_no_trace_and_a_bad_graph_is_not_used(build, caplog, record, said):
    eager, captured = weights_after(build, None), weights_after(build, record)
    for name, tensor in eager.tensors().items():
        assert tensor.equal(captured.tensors()[name]), name
    assert captured._update[1].active == (said is None)
    if said:
        assert said in caplog.text and "Running eagerly" in caplog.text
    else:
        assert not caplog.text


def test_a_failed_recording_retires_the_graphs_before_it():
    good, bad = (Captured("it", torch.neg, [], CPU, record) for record in (faithful, failing))
    assert good(torch.ones(1)) == -1 and good.active
    assert bad(torch.ones(1)) == -1 and not good.active
    assert good(torch.zeros(1)) == 0
