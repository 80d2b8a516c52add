"""A replayed update against the same update in Python."""

import sys
from functools import partial
from unittest.mock import patch

import pytest
import torch
from host_reads import Operations
from hypothesis import given, settings
from hypothesis import strategies as st
from switches import SWITCHES, TINY
from training import assert_same_state, until_step, until_updates

from dqn.speed import tape
from dqn.speed.capture import Captured
from dqn.speed.lanes import SecondLane

CPU = torch.device("cpu")
MORE = [
    "agent=rainbow",
    "agent=nature",
    "agent.tau=0.1 agent.normalize_targets=true agent.weight_decay=0.1",
    "agent.replay.store=lz4",
    "agent.target_sync=0",
    "env=FrozenLake-v1 agent.standardize_inputs=true",
    "precision=bfloat16",
]


@pytest.mark.parametrize("switch", SWITCHES + MORE)
def test_a_replay_is_bit_identical_to_the_plain_update(build, caplog, switch):
    overrides = f"env=CartPole-v1 {TINY} num_envs=3 agent.train_every=3 {switch}"
    plain, taped = (until_step(build(f"{overrides} capture={on}"), 90) for on in (False, True))
    assert taped.shortcuts.in_use() == ["recorded acting", "recorded updates"] and not caplog.text
    assert_same_state(plain, taped)


def test_a_function_that_reads_values_runs_eagerly(caplog):
    call = Captured("it", lambda x: x * float(x.sum()), [], CPU, tape.record_tape)
    assert [call(torch.tensor([x])).item() for x in (2.0, 3.0)] == [4, 9]
    assert "depends on a tensor's values" in caplog.text


def test_a_function_with_large_buffers_is_not_kept(caplog):
    record = partial(tape.record_tape, most_bytes=100)
    small, large = (Captured("it", torch.neg, [], CPU, record) for _ in range(2))
    assert small(torch.ones(25)).sum() == -25 and large(torch.ones(26)).sum() == -26
    assert small.active and not large.active and not caplog.text


@pytest.mark.parametrize("capturable", [False, True])
def test_users_code_runs_every_time_unless_it_is_marked_capturable(build, capturable):
    def loss(q, target):
        calls.append(1)
        return (q - target) ** 2

    loss.capturable, calls = capturable, []
    training = until_updates(build(f"env=CartPole-v1 {TINY}", loss=loss), 5)
    calls.clear()
    until_updates(training, 15)
    assert len(calls) == (0 if capturable else 10)


@pytest.mark.parametrize("env", ["CartPole-v1", "toys:pixels"])
def test_weights_that_are_given_other_memory_go_on_learning(build, caplog, env):
    def shrunk_once(capture):
        training = until_updates(build(f"env={env} {TINY} precision=float32 capture={capture}"), 2)
        for weight in training.agent.learner.online.parameters():
            weight.data = weight.data * 0.5
        return until_updates(training, 6)

    assert_same_state(shrunk_once(False), shrunk_once(True))
    assert "recorded acting: a weight" in caplog.text


def test_a_pytorch_without_the_tapes_private_parts_costs_only_speed(build, monkeypatch):
    monkeypatch.setitem(sys.modules, "dqn.speed.tape", None)
    training = until_updates(build(f"env=CartPole-v1 {TINY}"), 2)
    assert (training.updates, training.machine["shortcuts"]) == (2, "none")


OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a * 0.5,
    lambda a, b: a.T @ b / 9,
    lambda a, b: a.add_(b.clone()),
    lambda a, b: a[1].zero_().expand(3, 3).clone(),
    lambda a, b: a.T,
    lambda a, b: (-a).div_(b.reciprocal().maximum(a - 0.1)),
    lambda a, b: b.index_select(0, a.argmax(1)),
    lambda a, b: torch.ones_like(a),
    lambda a, b: torch.rand(3, 3) - a,
    lambda a, b: torch.nn.functional.layer_norm(a, [3]),
    lambda a, b: b.gather(1, a.argsort(1)),
]
STEPS = st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 99), st.integers(0, 99))


@settings(max_examples=150)
@given(
    st.lists(STEPS, min_size=1, max_size=14),
    st.integers(0, 99),
    st.none() | st.randoms(use_true_random=True),
)
def test_a_shortened_tape_does_what_any_program_does(program, kept, timing):
    """With repeats, unused results, constants, views, changes in place, and a value put aside.

    With `timing` it runs in two lanes, by a schedule for made-up durations.
    """

    def three_calls(make):
        state, aside = torch.arange(9.0).view(3, 3), []

        def call():
            values = [state, torch.arange(9.0).view(3, 3) * 2]
            for operation, a, b in program + program[:4]:
                values.append(operation(values[a % len(values)], values[b % len(values)]))
            aside[:] = [values[kept % len(values)]]
            return values[-1] + values[-3]

        run = make(call)
        state.copy_(torch.randn(3, 3, generator=torch.manual_seed(0)))
        return torch.stack([torch.stack([run(), state, *aside]) for _ in range(3)])

    def replayed(call):
        with patch.object(tape, "_timed", lambda calls: [timing.random() for _ in calls]):
            recording = tape.record_tape(call, second_lane=timing and SecondLane())
        return lambda: recording.replay() or recording.output

    wanted = three_calls(lambda call: call)
    torch.testing.assert_close(three_calls(replayed), wanted, rtol=0, atol=0, equal_nan=True)


def test_repeated_unused_and_constant_kernels_are_left_out():
    def call():
        x.exp()
        return x.sin() * x.sin() + torch.arange(4000.0).cos()

    x = torch.ones(4000)
    replay = tape.record_tape(call).replay
    with Operations() as operations:
        replay()
    assert operations.calls == ["sin", "mul", "add"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("width", [5, 500, 5000])
def test_numpy_takes_ties_nan_and_memory_that_moves_as_pytorch_does(width):
    def call():
        normal = torch.nn.functional.layer_norm(x, [width])  # large, it is given new memory
        best = [each.argmax(1) for each in (normal, x, x / 0)]
        return (normal / 3 - x).maximum(x.reciprocal()) + torch.stack(best).sum(0)[:, None]

    x = torch.ones(3, width)
    recording = tape.record_tape(call)
    for seed in range(3):
        x.copy_(torch.randint(-2, 3, x.shape, generator=torch.manual_seed(seed)))
        x[0, seed] = torch.nan
        recording.replay()
        torch.testing.assert_close(recording.output, call(), rtol=0, atol=0, equal_nan=True)
