"""Action masks, from the environment to the targets and the saved policy."""

import gymnasium
import masked_mdp
import numpy as np
import pytest
import tasks
from masked_mdp import LEGAL, best, fixed_point, usual
from training import until_step

import dqn

QUICK = {"quiet": True, "log": {"clip_frames": 0}}
OPTIMAL = fixed_point()


@pytest.mark.parametrize(
    ("switch", "exact"),
    [
        ("", OPTIMAL),
        ("agent.double=true agent.dueling=true", OPTIMAL),
        ("agent.head=c51 agent.atoms=31", OPTIMAL),
        # Within κ the loss is squared, and its minimum is not at quantiles that average to Q.
        ("agent.head=qr agent.quantiles=16 agent.kappa=0", OPTIMAL),
        ("agent.head=iqn agent.kappa=0", OPTIMAL),
        ("agent.exploration=boltzmann agent.noisy=true", OPTIMAL),
        ("agent.n_step=3", fixed_point(3)),
        ("agent.target=monte_carlo agent.monte_carlo_steps=9", fixed_point(9)),
        ("agent.target=sarsa", fixed_point(1, usual, at_limit=best)),
        (
            "agent.munchausen=true agent.munchausen_tau=0.3 agent.reward_unit=1",
            masked_mdp.munchausen(0.9, 0.3, -1),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_head_and_target_finds_its_masked_fixed_point(build, switch, exact):
    training = until_step(build(f"{masked_mdp.OVERRIDES} {switch}"), 16_000)
    q = training.policy.q_values(range(3), mask=LEGAL)
    worst = np.abs(q[LEGAL] / exact[LEGAL] - 1).max()
    print(f"{switch or 'dqn'}: {worst:.1%}")
    assert worst < 0.08 and (q[~LEGAL] == -np.inf).all()
    assert np.isfinite(list(training.metrics().values())).all()
    if not switch:
        unmasked = training.policy.q_values(range(3), mask=np.ones((3, 3), bool))
        assert not LEGAL[range(3), unmasked.argmax(1)].any()


@pytest.mark.parametrize(("env", "least"), [("Cards", 3.9), ("Board", 0.95), ("Inventory", None)])
def test_no_illegal_action_is_sent_from_any_kind_of_mask(env, least):
    """These environments raise on one. Random play scores 3.3 and 0.17 in the first two."""
    keys = ["eval.epsilon=0.01" if least else "eval.epsilon=0.5", "agent.epsilon.steps=2000"]
    if least:  # on inputs that are in [0, 1] already, this is the quickest to learn
        keys += ["agent=dqn", "agent.standardize_inputs=false"]
    run = dqn.train(env=f"tasks:{env}", steps=6000 if least else 1200, overrides=keys, **QUICK)
    assert least is None or run.score > least
    assert dqn.resume(run, steps=6100 if least else 1300, imports="tasks").summary["exact"]


@pytest.mark.parametrize("agent", ["dqn", "q_learning", "td"])
def test_a_policy_trained_with_masks_refuses_to_act_without_one(agent):
    policy = dqn.load(dqn.train(agent, "masked_mdp:MaskedMDP", steps=200, **QUICK))
    assert [policy.act(0, mask=mask) for mask in np.eye(3)] == [0, 1, 2]
    with pytest.raises(dqn.BadInput, match="trained with action masks"):
        policy.act(0)
    with pytest.raises(dqn.BadInput, match="allows no action"):
        policy.act(0, mask=[0, 0, 0])
    with pytest.raises(dqn.BadInput, match="one mask for each of the 3"):
        policy.q_values([0, 1, 2], mask=[1, 1, 0])


def test_a_mask_in_the_observation_needs_no_argument(build):
    observation, _ = tasks.Board().reset(seed=0)
    q = build("env=tasks:Board").policy.q_values([observation])[0]
    assert np.isfinite(q).tolist() == observation["action_mask"].astype(bool).tolist()


@pytest.mark.parametrize("agent", ["dqn", "q_learning"])
@pytest.mark.parametrize(("setting", "masked"), [("auto", False), ("true", True)])
def test_taxis_mask_is_only_a_hint(build, agent, setting, masked):
    training = until_step(build(f"agent={agent} env=Taxi-v4 action_mask={setting} steps=64"), 64)
    assert bool(training.policy.interface.mask) == masked


class Trapped(tasks.Cards):
    def action_masks(self):
        return super().action_masks() & ((self.worth == 0).sum() < 3)


def test_a_live_state_with_no_legal_action_is_named():
    with pytest.raises(dqn.RunFailed, match="allows no action in a state that is not terminal"):
        dqn.train(env=Trapped, **QUICK)


def test_masks_that_are_demanded_and_missing_are_refused():
    with pytest.raises(dqn.BadInput, match="action_mask is true, but"):
        dqn.train(env="CartPole-v1", action_mask=True)


def test_an_own_exploration_rule_cannot_send_an_illegal_action():
    with pytest.raises(dqn.RunFailed, match=r"choice\.mask does not allow"):
        dqn.train(env="tasks:Cards", exploration=lambda choice: np.zeros(4, int), **QUICK)


class Shuffled(tasks.Cards):
    """It ignores its seed, so its actions cannot be replayed."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None)
        self.worth[np.random.default_rng().choice(12, 3, replace=False)] = 0
        return self.worth.copy(), {}


def test_an_inexact_resume_sends_no_illegal_action():
    run = dqn.train(env=Shuffled, steps=400, **QUICK)
    assert not dqn.resume(run, steps=500, env=Shuffled).summary["exact"]


class Filmed(tasks.Cards, gymnasium.Env):
    def render(self):
        return np.repeat(self.worth, 3).reshape(3, 4, 3)


def test_a_film_obeys_the_mask():
    video = dqn.play(dqn.train(env=Filmed, steps=16, **QUICK), env=Filmed)
    assert video.whole and video.steps == 6
