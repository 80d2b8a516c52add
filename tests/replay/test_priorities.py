import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from training import until_step

from dqn.replay.priorities import Priorities

CPU = torch.device("cpu")


def fractions(*values):
    return torch.tensor(values, dtype=torch.float64)


def test_frequencies_weights_and_a_new_leaf():
    tree, slots = Priorities(8, alpha=0.5, device=CPU), torch.arange(3)
    tree.update(slots, torch.tensor([1.0, 4.0, 9.0]))
    found = tree.find((torch.arange(600).double() + 0.5) / 600)
    assert found.bincount().tolist() == [100, 200, 300]
    assert tree.weights(slots, torch.tensor(1.0)).tolist() == pytest.approx([1, 1 / 2, 1 / 3])
    tree.admit(torch.tensor([3]))
    assert tree.leaves[3] == 3


def test_only_written_slots_are_found_after_many_updates():
    tree, rng = Priorities(500, alpha=1, device=CPU), np.random.default_rng(0)
    filled = torch.from_numpy(rng.choice(np.arange(1, 499), 100, replace=False))
    tree.admit(filled)
    for _ in range(1000):
        errors = torch.from_numpy(10 ** rng.uniform(-8, 4, 100))
        tree.update(filled[rng.integers(100, size=100)], errors)
        found = tree.find(fractions(0, 1, *rng.random(8)))
        assert torch.isin(found, filled).all()
        assert found[:2].tolist() == [filled.min(), filled.max()]


def test_nearly_all_priority_on_one_item():
    tree = Priorities(100_000, alpha=1, device=CPU)
    tree.admit(torch.arange(99_999))
    tree.update(torch.tensor([99_998]), torch.tensor([1e12]))
    assert tree.find(fractions(0.01, 0.5, 1)).tolist() == [99_998] * 3


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
def test_a_non_finite_error_changes_nothing(bad):
    tree = Priorities(200, alpha=0.5, device=CPU)
    tree.update(torch.arange(2), torch.tensor([4.0, 9.0]))
    before = {name: tensor.clone() for name, tensor in tree.tensors().items()}
    tree.update(torch.arange(2), torch.tensor([bad, bad]))
    assert all(tensor.equal(before[name]) for name, tensor in tree.tensors().items())


def test_a_zero_error_stays_reachable_and_a_repeated_slot_keeps_its_larger_error():
    tree = Priorities(4, alpha=1, device=CPU)
    tree.update(torch.tensor([0, 1, 1]), torch.tensor([0.0, 5.0, 2.0]))
    assert tree.leaves[0] > 0
    assert tree.leaves[1] == 5


@settings(max_examples=30)
@given(size=st.sampled_from([1, 5, 32, 33, 1_024, 32_769]), seed=st.integers(0, 999))
def test_find_equals_a_search_of_the_running_sum(size, seed):
    tree, rng, plain = Priorities(size, 1, CPU), np.random.default_rng(seed), np.zeros(size)
    for _ in range(4):
        gone, slots = (np.unique(rng.integers(size, size=40)) for _ in range(2))
        plain[gone] = 0
        plain[slots] = rng.integers(1, 100, len(slots))
        tree.remove(torch.from_numpy(gone))
        tree.update(torch.from_numpy(slots), torch.from_numpy(plain[slots]))
    draws = rng.random(50)
    expected = np.searchsorted(plain.cumsum(), draws * plain.sum(), side="right")
    assert tree.find(torch.from_numpy(draws)).tolist() == expected.tolist()


def test_each_of_several_batches_has_its_own_strata_and_weights(build):
    training = build("env=CartPole-v1 agent.replay.prioritized=true agent.replay.alpha=1")
    replay = until_step(training, 32).replay
    replay.priorities.update(torch.arange(16), torch.tensor([2.0] * 8 + [6.0] * 8))
    batch, slots = replay.sample(4, torch.tensor(1.0), batches=3)
    assert (slots < 8).tolist() == [True, False, False, False] * 3
    assert batch.weight.tolist() == pytest.approx([1, 1 / 3, 1 / 3, 1 / 3] * 3)
