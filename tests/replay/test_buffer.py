import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dqn.layout import WHOLE, Layout, Part
from dqn.replay.buffer import ReplayBuffer, Ring
from dqn.replay.priorities import Priorities
from dqn.replay.stores import LZ4Store, RawStore

CPU = torch.device("cpu")
GAMMA = 0.5


def make(capacity, envs, stack, n, raw, prioritized=False, cuts=False):
    part, ring = Part("image", (stack, 1, 1), "int64", stack), Ring(capacity, envs)
    store = RawStore(ring.first_slots, part, CPU) if raw else LZ4Store(part)
    priorities = Priorities(ring.size, 0.5, CPU) if prioritized else None
    return ReplayBuffer(ring, Layout.single(part, 5), {WHOLE: store}, GAMMA, n, priorities, cuts)


class Naive:
    """Plays random episodes into a buffer, and keeps every whole stack in plain lists."""

    def __init__(self, envs, stack, seed, gap=1, cuts=False):
        self.cuts = cuts  # before action 0, which stands for one that was not greedy
        self.rng, self.stack, self.gap, self.frames = np.random.default_rng(seed), stack, gap, 0
        self.now = [self.push([0] * stack) for _ in range(envs)]
        self.steps = [[] for _ in range(envs)]
        self.lengths = [0] * envs

    def push(self, frames):
        self.frames += 1
        return [*frames[1:], self.frames]

    def add(self, *buffers):
        for env, steps in enumerate(self.steps):
            self.lengths[env] += 1
            lost_life, died, cut = self.rng.random(3) < (0.1, 0.1, 0.3)
            ended = died or (cut and self.lengths[env] >= self.gap)
            following = self.push(self.now[env])
            action, reward = self.rng.integers(5, size=2)
            steps.append(
                (self.now[env], action, float(reward), lost_life or died, ended, following)
            )
            self.now[env] = self.push([0] * self.stack) if ended else following
            self.lengths[env] *= not ended
        seen, *middle, final = map(np.array, zip(*(steps[-1] for steps in self.steps), strict=True))
        greedy = middle[0] > 0 if self.cuts else None
        for buffer in buffers:
            buffer.add(seen[..., None, None], *middle, final[..., None, None], greedy)

    def transition(self, env, row, n):
        steps, total, discount = self.steps[env], 0.0, 1.0
        for time in range(row, row + n):
            _, _, reward, terminal, ended, following = steps[time]
            total, discount = total + discount * reward, discount * GAMMA * (not terminal)
            if terminal or ended or (self.cuts and steps[time + 1][1] == 0):
                break
        next_action = -1 if terminal or ended else steps[time + 1][1]
        return *steps[row][:2], total, discount, None if terminal else following, next_action


def contents(buffer):
    """Every sampleable transition, found as the sampler finds them."""
    slots = buffer.slots_at((torch.arange(len(buffer)).double() + 0.5) / len(buffer))
    batch = buffer.gather(slots)
    rows = zip(*(part.reshape(len(slots), -1).tolist() for part in batch), strict=True)
    return [(s, a, r, d, s2 if d else None, a2) for s, (a,), (r,), (d,), s2, (a2,), _ in rows]


def check(capacity, envs, stack, n, raw, seed, gap=1, wraps=10, cuts=False):
    buffer = make(capacity, envs, stack, n, raw, True, cuts)
    naive = Naive(envs, stack, seed, gap, cuts)
    rows = -(-capacity // envs)
    for written in range(1, wraps * rows + 1):
        naive.add(buffer)
        oldest = written - rows + stack - 1 if written > rows else 0
        places = [(env, row) for row in range(oldest, written - n) for env in range(envs)]
        assert len(buffer) == len(places)
        reachable = set(buffer.priorities.leaves.nonzero()[:, 0].tolist())
        assert reachable == {row % rows * envs + env for env, row in places}
        if places:
            assert contents(buffer) == [naive.transition(env, row, n) for env, row in places]


@pytest.mark.parametrize("raw", [True, False])
def test_ten_wraps_equal_a_naive_list_after_every_add(raw):
    check(capacity=17, envs=3, stack=4, n=1, raw=raw, seed=0)


@settings(max_examples=40)
@given(
    spare=st.integers(0, 9),
    envs=st.integers(1, 3),
    stack=st.integers(1, 4),
    n=st.integers(1, 5),
    raw=st.booleans(),
    gap=st.integers(1, 6),
    seed=st.integers(0, 99),
    cuts=st.booleans(),
)
def test_any_shape_equals_a_naive_list(spare, envs, stack, n, raw, gap, seed, cuts):
    check((stack + n) * envs + spare, envs, stack, n, raw, seed, gap, wraps=4, cuts=cuts)


@settings(max_examples=25)
@given(cuts=st.lists(st.integers(1, 7), min_size=2, max_size=6), raw=st.booleans())
def test_exported_pieces_refill_either_store(cuts, raw):
    buffer, other = make(30, 3, 4, 2, raw), make(30, 3, 4, 2, not raw)
    naive = Naive(3, 4, seed=len(cuts))
    for count in [3, *cuts]:
        for _ in range(count):
            naive.add(buffer)
        rows = range(buffer.written - count, buffer.written)
        other.restore(rows, buffer.export(rows))
    other.load_state_dict(buffer.state_dict())
    for _ in range(12):
        assert contents(other) == contents(buffer)
        naive.add(buffer, other)


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize(("gap", "most"), [(1, 1.5), (100, 1.02)])
def test_last_frames_take_about_the_room_that_time_limits_need(raw, gap, most):
    """With a gap of 1, a quarter of the steps meet a time limit."""
    buffer, naive = make(600, 2, 4, 1, raw), Naive(2, 4, seed=1, gap=gap)
    for _ in range(1500):
        naive.add(buffer)
    assert buffer.slots <= most * 600
    assert raw or len(buffer.stores[WHOLE]._blocks) <= buffer.slots


def test_uniform_sampling_reaches_every_transition_equally():
    buffer, naive = make(24, 2, 2, 1, raw=True), Naive(2, 2, seed=0)
    for _ in range(31):
        naive.add(buffer)
    torch.manual_seed(0)
    _, slots = buffer.sample(20_000, beta=torch.tensor(1.0))
    counts = slots.unique(return_counts=True)[1]
    assert len(counts) == len(buffer) == 20
    assert counts.min() > 880 and counts.max() < 1120
