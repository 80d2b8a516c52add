"""Large dense layers against the plain ones. Any processor can run both, if more slowly."""

import pickle
from copy import deepcopy

import pytest
import torch
from training import until_updates, weights

from dqn.agent.optimizers import Adam
from dqn.networks.layers import NoisyDense
from dqn.speed import large_layers

SMALL = (
    "env=toys:pixels agent.network=dqn2013 agent.hidden=256 agent.learning_starts=64 "
    "agent.batch_size=32 agent.target_sync=24 agent.lr=1e-4 num_envs=4 agent.train_every=4"
)


@pytest.fixture(autouse=True)
def on_any_processor(monkeypatch):
    monkeypatch.setattr(large_layers, "prefers_onednn", torch.backends.mkldnn.is_available)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.25)])
@pytest.mark.parametrize("agent", ["agent=dqn", "agent=rainbow", "agent=iqn agent.tau=0.5"])
def test_updates_follow_the_plain_ones(build, caplog, monkeypatch, agent, precision, tolerance):
    products, times = [], large_layers._times
    monkeypatch.setattr(large_layers, "_times", lambda *a: products.append(1) or times(*a))

    def moved(capture):
        training = build(f"{agent} {SMALL} precision={precision} capture={capture}")
        before = weights(training)
        products.clear()
        return training, weights(until_updates(training, 8)) - before

    (_, wanted), (default, found) = moved(False), moved(True)
    assert "large dense layers" in default.machine["shortcuts"] and not caplog.text
    assert products and torch.dist(found, wanted) < tolerance * wanted.norm()


@pytest.mark.parametrize("switch", ["", "agent.tau=0.5"])
def test_no_cast_outlives_its_weights_and_the_policy_stays_plain(build, switch):
    training = build(f"agent=dqn {SMALL} precision=bfloat16 agent.lr=1e-2 {switch}")
    learner, seen = training.agent.learner, torch.randint(256, (64, 3, 12, 10), dtype=torch.uint8)
    learner.optimizer = Adam(dict(learner.online.named_parameters()), training.config.agent)
    shortcuts = [s for s in training.shortcuts.installed if s.name == "large dense layers"]

    def passes(active, deterministic):
        for shortcut in shortcuts:
            shortcut.active = active
        return [network(seen, deterministic).q for network in (learner.online, learner.target)]

    for count in range(1, 9):
        until_updates(training, count)
        for plain, quick in zip(passes(False, False), passes(True, False), strict=True):
            assert torch.dist(plain, quick) < 0.02 * plain.norm()
    assert all(map(torch.equal, passes(False, True), passes(True, True)))


def test_an_edited_layer_makes_it_step_aside(build, caplog, monkeypatch):
    plain = NoisyDense.forward
    monkeypatch.setattr(NoisyDense, "forward", lambda *a, **named: plain(*a, **named) * 1.01)
    until_updates(build(f"agent=rainbow {SMALL} precision=float32"), 1)
    assert "Not using large dense layers" in caplog.text


def test_a_copy_of_the_policy_keeps_its_weights_and_can_be_pickled(build):
    training = until_updates(build(f"agent=dqn {SMALL} agent.lr=1e-2 precision=float32"), 1)
    module, seen = training.policy.module, torch.ones(1, 12, 10, 3, dtype=torch.uint8)
    before, copies = module(seen), [deepcopy(module), pickle.loads(pickle.dumps(module))]
    until_updates(training, 3)
    assert all(copy(seen).equal(before) for copy in copies) and not module(seen).equal(before)


def test_onednn_gets_no_matrix_with_gaps_from_a_dueling_stream(build, monkeypatch):
    is_dense, times = [], large_layers._times

    def watched(*matrices):
        is_dense.extend(m.is_contiguous() or m.T.is_contiguous() for m in matrices[:2])
        return times(*matrices)

    monkeypatch.setattr(large_layers, "_times", watched)
    until_updates(build(f"agent=rainbow {SMALL} agent.atoms=300 precision=float32"), 1)
    assert is_dense and all(is_dense)
