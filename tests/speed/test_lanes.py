"""A tape on two threads, against the same kernels in their recorded order."""

import gc
import signal
import threading
import time
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from switches import TINY
from training import assert_same_state, until_updates

from dqn.speed import lanes, tape
from dqn.speed.lanes import SecondLane, Slot, schedule

WAKING = lanes.WAKING_SECONDS
PIXELS = f"env=toys:pixels {TINY} agent.network=nature agent.hidden=256 agent.train_every=1"


def test_a_branch_runs_beside_the_longest_path():
    diamond = [set(), {0}, {0}, {1, 2}]
    assert schedule(diamond, [1, 2, 5, 1]) == [
        Slot(0, 1, 0),
        Slot(1 + WAKING, 1 + WAKING + 2, 1),
        Slot(1, 6, 0),
        Slot(6, 7, 0),
    ]


@pytest.mark.parametrize(("seconds", "delay"), [(WAKING / 4, 0), (1, 5)])
def test_the_second_lane_gets_nothing_that_is_done_before_it_can_start(seconds, delay):
    assert {slot.lane for slot in schedule([set()] * 3, [seconds] * 3, delay)} == {0}


@given(st.lists(st.tuples(st.sets(st.integers(0, 20)), st.sampled_from(lanes.LANES)), max_size=20))
def test_each_call_is_made_once_in_its_lane_after_its_predecessors(plan):
    before = [{other for other in earlier if other < i} for i, (earlier, _) in enumerate(plan)]
    made = []
    calls = [lambda i=i: made.append((i, threading.current_thread())) for i in range(len(plan))]
    SecondLane().share(calls, before, [lane for _, lane in plan])()
    order = [index for index, _ in made]
    assert sorted(order) == list(range(len(plan)))
    for place, (index, thread) in enumerate(made):
        assert before[index] <= {*order[:place]}
        assert (thread is not threading.current_thread()) == plan[index][1]


@pytest.mark.parametrize(("failing", "error"), [(0, KeyboardInterrupt), (1, MemoryError)])
def test_a_failure_in_either_lane_stops_both_and_reaches_the_caller(failing, error):
    def call(index):
        if index in broken:
            raise error
        made.append(index)

    made, broken, chain = [], {failing}, [set(), {0}, {1}, {2}]
    replay = SecondLane().share([lambda i=i: call(i) for i in range(4)], chain, [0, 1, 0, 1])
    with pytest.raises(error):
        replay()
    assert made == [0][:failing]
    made.clear(), broken.clear()
    replay()
    assert made == [0, 1, 2, 3]


def test_ctrl_c_is_raised_only_once_the_second_lane_is_at_rest():
    def interrupt_and_go_on():
        time.sleep(0.02)  # the first lane has nothing to do but wait
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.05)
        made.append(True)

    made = []
    with pytest.raises(KeyboardInterrupt):
        SecondLane().share([interrupt_and_go_on], [set()], [1])()
    assert made


def test_the_second_lane_takes_the_callers_number_of_threads():
    found, before = [], torch.get_num_threads()
    replay = SecondLane().share([lambda: found.append(torch.get_num_threads())], [set()], [1])
    for count in (3, 2, before):
        torch.set_num_threads(count)
        replay()
    assert found == [3, 2, before]


def test_its_thread_ends_with_it():
    before = {*threading.enumerate()}
    replay = SecondLane().share([list], [set()], [1])
    (thread,) = {*threading.enumerate()} - before
    replay()
    del replay
    gc.collect()
    thread.join(10)
    assert not thread.is_alive()


@pytest.mark.parametrize(
    "switch",
    [
        "precision=float32",
        "precision=bfloat16 agent.replay.store=lz4 agent.tau=0.1",
        "agent=rainbow",
        "agent=fast agent.augment=true agent.optimizer=muon",
    ],
)
def test_any_schedule_gives_the_bits_of_one_thread(build, caplog, monkeypatch, switch):
    def random_seconds(calls):
        return torch.rand(len(calls), generator=generator).pow(4).tolist()

    monkeypatch.setattr("dqn.speed.shortcuts.gains_from_lanes", lambda agent: True)
    generator, shared, share = torch.Generator().manual_seed(0), [], SecondLane.share
    monkeypatch.setattr(tape, "_timed", random_seconds)
    monkeypatch.setattr(SecondLane, "share", lambda *a: shared.append(a[3]) or share(*a))
    both = until_updates(build(f"{PIXELS} {switch} threads=2"), 12)
    assert max(map(sum, shared)) > 20 and "two lanes" in both.shortcuts.in_use()

    monkeypatch.setattr("dqn.speed.capture.Captured.__call__", lambda s, *i: s._function(*i))
    unrecorded = until_updates(build(f"{PIXELS} {switch} threads=2"), 12)
    assert_same_state(both, unrecorded)
    assert not caplog.text


@pytest.mark.parametrize(
    ("overrides", "each", "in_all"),
    [
        ("threads=1", 1, 1),
        ("threads=2", 1, 2),
        ("threads=5", 2, 4),
        ("threads=2 capture=false", 2, 2),
        ("threads=2 agent.head=iqn", 2, 2),
    ],
)
def test_lanes_divide_the_threads(build, overrides, each, in_all):
    training = build(f"{PIXELS} {overrides}")
    assert (torch.get_num_threads(), training.machine["threads"]) == (each, in_all)


def test_users_code_that_cannot_be_recorded_keeps_all_threads(build):
    training = build(f"{PIXELS} threads=2", loss=lambda q, target: (q - target) ** 2)
    assert torch.get_num_threads() == 2 and "two lanes" not in training.shortcuts.in_use()


def test_an_update_that_is_not_recorded_gets_all_threads_back(build, monkeypatch):
    training = build(f"{PIXELS} threads=2")
    training.agent.learner.loss = lambda prediction, target: (prediction.q - target.q).abs()
    until_updates(training, 2)
    assert torch.get_num_threads() == 2 and "two lanes" not in training.shortcuts.in_use()

    monkeypatch.setattr(tape, "record_tape", partial(tape.record_tape, most_bytes=1000))
    assert build(f"{PIXELS} threads=2").machine["threads"] == torch.get_num_threads() == 2
