"""Updates that compute the taken action's outputs alone, against those that compute all."""

import gymnasium
import numpy as np
import pytest
import torch
from switches import TINY, TINY_PQN
from training import until_updates, weights

NAME = "outputs for the taken actions"


class ManyActions(gymnasium.Env):
    """Few are legal, so a batch holds some twice."""

    observation_space = gymnasium.spaces.Box(0, 1, (3,))
    action_space = gymnasium.spaces.Discrete(300)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(3, np.float32), {}

    def step(self, action):
        return self.np_random.random(3, np.float32), action / 100, action == 290, False, {}

    def action_masks(self):
        return np.isin(np.arange(300), [0, 7, 290, 299])


@pytest.mark.parametrize(
    "overrides", [TINY, f"{TINY} agent=c51", f"{TINY} agent=qr agent.double=true", TINY_PQN]
)
def test_they_give_the_same_weights(build, caplog, monkeypatch, overrides):
    monkeypatch.delattr("dqn.speed.taken_actions._Deferred.__getattr__")  # no others are computed
    overrides += " agent.optimizer_eps=1e-3"  # or Adam would magnify rounding in gradients near 0
    plain = build(f"{overrides} capture=false", env=ManyActions)
    start = weights(plain)
    wanted = weights(until_updates(plain, 8)) - start
    quick = until_updates(build(overrides, env=ManyActions), 8)
    assert {NAME, "recorded updates"} <= {*quick.shortcuts.in_use()} and not caplog.text
    assert torch.dist(weights(quick) - start, wanted) < 1e-3 * wanted.norm()
    assert quick.policy.q_values(
        np.zeros((2, 3), np.float32), mask=np.ones((2, 300), bool)
    ).shape == (2, 300)


def test_an_edit_that_reads_other_actions_gets_them(build):
    def change(capture):
        training = build(f"{TINY} agent.optimizer_eps=1e-3 capture={capture}", env=ManyActions)
        training.agent.learner.auxiliary = lambda update: update.values.q.logsumexp(1)
        start = weights(training)
        return weights(until_updates(training, 8)) - start

    wanted = change(False)
    assert torch.dist(change(True), wanted) < 1e-3 * wanted.norm()


def test_it_steps_aside_if_an_edit_mixes_the_actions(build, caplog, monkeypatch):
    def centred(head, outputs, fractions):
        return outputs - outputs.mean(1, keepdim=True), None, None

    monkeypatch.setattr("dqn.networks.heads.Head.read", centred)
    training = until_updates(build(TINY, env=ManyActions), 2)
    assert NAME in caplog.text and NAME not in training.shortcuts.in_use()
