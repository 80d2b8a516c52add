"""The check around a recording, with recorders that are faithful, wrong and failing."""

import pytest
import torch
from training import assert_same_state, until_step

from dqn.speed.capture import Captured, Recording
from dqn.speed.shortcuts import Shortcuts


def faithful(call):
    for _ in range(3):  # as in a real warm-up, these change the state
        output = call()
    return Recording(lambda: output.copy_(call()), output)


def frozen(call):
    """Like a graph in which a value read by the host was baked in."""
    return Recording(lambda: None, call())


def failing(call):
    call()
    raise RuntimeError("operation not permitted when stream is capturing\nmore")


@pytest.mark.parametrize(
    ("record", "said"),
    [(faithful, None), (frozen, "differs from the plain code's"), (failing, "not permitted")],
)
def test_capturing_leaves_no_trace_and_a_bad_graph_is_not_used(build, caplog, record, said):
    overrides = "agent=rainbow env=CartPole-v1 agent.hidden=8 agent.learning_starts=64"
    plain = until_step(build(f"{overrides} capture=false"), 160)
    captured = build(f"{overrides} capture=false")
    shortcuts = Shortcuts(captured.agent, record=record)
    assert_same_state(plain, until_step(captured, 160))
    assert (shortcuts.why_no_graphs() is None) == (said is None)
    assert said in caplog.text if said else not caplog.text


def test_a_recording_that_was_right_on_made_up_data_is_checked_again(caplog):
    factor = [0]
    call = Captured("it", lambda x: x * factor[0], [], torch.device("cpu"), frozen)
    assert call(torch.ones(1)) == 0 and call.active
    factor[0] = 2
    call.check_again()
    assert call(torch.ones(1)) == 2 and "Not using it" in caplog.text
