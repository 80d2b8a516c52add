"""Action masks: where they are found, and that every learner obeys them."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import tabular
from tabular import ALGORITHMS, Epsilon, Learner, MaskError, Settings, Temperature
from tabular.masks import find_mask
from tabular.settings import N_STEP

# A chain of three states. Every legal action costs, so an illegal one, whose value stays at the
# initial 0, would win any maximum that let it in.
LEGAL = np.array([[0, 1, 1], [1, 0, 1], [0, 1, 0]], bool)
REWARDS = np.array([[0, -1, -2], [-3, 0, -1], [0, -4, 0]], float)
GAMMA = 0.5
METHODS = [Settings(name) for name in ALGORITHMS] + [Settings(name, n_step=2) for name in N_STEP]


class Chain(gymnasium.Env):
    """Ends after state 2, back in state 0's row and with an empty mask. Illegal actions raise."""

    action_space, observation_space = spaces.Discrete(3), spaces.Discrete(3)

    def look(self, ended=False):
        self.mask = LEGAL[self.state] & (not ended)
        return self.state, {"action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(3))
        return self.look()

    def step(self, action):
        assert self.mask[action], "an illegal action"
        reward, ended = REWARDS[self.state, action], self.state == 2
        self.state = (self.state + 1) % 3
        observation, info = self.look(ended)
        return observation, reward, ended, False, info


class Fickle(Chain):
    """Its mask has nothing to do with its observation."""

    def look(self, ended=False):
        self.mask = self.np_random.permutation([True, False, self.np_random.random() < 0.5])
        return self.state, {"action_mask": self.mask}


class ByMethod(Chain):
    def look(self, ended=False):
        return super().look(ended)[0], {}

    def action_masks(self):
        return self.mask.tolist()


class InObservation(Chain):
    observation_space = spaces.Dict(at=spaces.Discrete(3), action_mask=spaces.Box(0, 1, (3,)))

    def look(self, ended=False):
        return {"at": super().look(ended)[0], "action_mask": np.float32(self.mask)}, {}


def exact_q(value_of):
    """Q by backward induction, where `value_of` gives V from a state's legal Q-values."""
    q, v = np.full((3, 3), -np.inf), 0.0
    for s in (2, 1, 0):
        q[s, LEGAL[s]] = REWARDS[s, LEGAL[s]] + GAMMA * v
        v = value_of(q[s, LEGAL[s]])
    return q


def label(settings):
    return f"{settings.algorithm}-{settings.n_step}"


@pytest.mark.parametrize("settings", METHODS, ids=label)
def test_every_method_reaches_its_masked_fixed_point(settings):
    # From state 0 the time limit cuts the episode, so every method bootstraps there.
    env = gymnasium.wrappers.TimeLimit(Chain(), 2 if settings.n_step == 1 else 1)
    learner = Learner(env, replace(settings, gamma=GAMMA, exploration="random", lam=0.2))
    learner.run(4000)
    maximises = settings.algorithm in ("q_learning", "q_lambda", "double_q", "dyna_q")
    if settings.predicts:
        means = np.mean(exact_q(np.mean), axis=1, where=LEGAL)
        assert learner.v == pytest.approx(means, rel=0.05)
        assert learner.policy() == pytest.approx(LEGAL / LEGAL.sum(axis=1, keepdims=True))
        assert np.array_equal(np.isfinite(learner.q), LEGAL)
    else:
        q = exact_q(np.max if maximises else np.mean)
        assert learner.q == pytest.approx(q, rel=0.05)
        assert learner.v == pytest.approx(q.max(axis=1), rel=0.05)
        assert np.array_equal(learner.policy(), np.eye(3)[[1, 2, 1]])


@pytest.mark.parametrize("exploration", ["boltzmann", "epsilon_greedy"])
def test_the_expectation_is_over_the_legal_actions(exploration):
    def value_of(q):
        if exploration == "boltzmann":
            return np.average(q, weights=np.exp(q))
        return 0.6 * q.mean() + 0.4 * q.max()

    schedules = {"epsilon": Epsilon(0.6, 0.6), "temperature": Temperature(1, 1)}
    settings = Settings("expected_sarsa", GAMMA, lr=1.0, exploration=exploration, **schedules)
    learner = Learner(Chain(), settings)
    learner.run(500)
    assert learner.q == pytest.approx(exact_q(value_of))


@pytest.mark.parametrize("kind", [Chain, ByMethod, InObservation])
def test_a_mask_is_found_wherever_it_is(kind):
    learner = Learner(gymnasium.Wrapper(kind()), Settings(gamma=GAMMA, lr=1.0))
    assert learner.masked
    learner.run(200)
    assert np.array_equal(learner.q, exact_q(np.max))


@pytest.mark.parametrize("settings", METHODS, ids=label)
def test_a_mask_that_varies_is_obeyed_and_resumes_exactly(settings):
    def new():
        greedier = replace(settings, epsilon=Epsilon(0.3, 0.3), exploring_starts=True)
        return Learner(gymnasium.wrappers.TimeLimit(Fickle(), 2), greedier)

    whole, pieces = new(), new()
    whole.run(140)
    for _ in range(20):
        state, pieces = pieces.state_dict(), new()
        assert pieces.load_state_dict(state)
        pieces.run(7)
    np.testing.assert_equal(pieces.state_dict(), whole.state_dict())
    assert np.isfinite(whole.q).all()


def test_a_replay_that_goes_astray_sends_no_illegal_action():
    class Opposite(Chain):
        def look(self, ended=False):
            self.mask = ~LEGAL[self.state]
            return self.state, {"action_mask": self.mask}

    before, after = Learner(Chain(), Settings("sarsa")), Learner(Opposite(), Settings("sarsa"))
    while not before.state_dict()["now.length"]:
        before.run(1)
    assert not after.load_state_dict(before.state_dict())
    after.run(20)
    with pytest.raises(MaskError, match="needs a learner with action_mask=True"):
        Learner(Chain(), Settings("sarsa"), action_mask=False).load_state_dict(after.state_dict())


def test_a_given_policy_is_restricted_to_the_legal_actions():
    learner = Learner(Chain(), Settings("td", GAMMA, lr=1.0, policy=((0.5, 0.5, 0.0),) * 3))
    learner.run(100)
    assert learner.v.tolist() == [-3.5, -5, -4]
    with pytest.raises(MaskError, match="only illegal actions in state 1"):
        Learner(Chain(), Settings("td", policy=(1, 1, 1))).run(100)


def test_collecting_obeys_the_mask(tmp_path):
    tabular.collect(Chain(), tmp_path / "samples.csv", 100)
    assert np.array_equal(tabular.estimate(tmp_path / "samples.csv").counts > 0, LEGAL)


def test_taxis_mask_is_used_only_on_request():
    taxi = gymnasium.make("Taxi-v4")
    assert not any(Learner(env, Settings()).masked for env in (taxi, gymnasium.Wrapper(taxi)))
    learner = Learner(taxi, Settings(), action_mask=True)
    learner.run(3000)
    tried = learner.state_dict()["updates"][0] > 0
    legal = np.array([taxi.unwrapped.action_mask(s) for s in range(500)], bool)
    assert learner.masked and tried.sum() > 300 and not tried[~legal].any()


@pytest.mark.parametrize(
    "table",
    [
        {s: {a: [(1.0, 0, 0.0, False)] * int(LEGAL[s, a]) for a in range(3)} for s in range(3)},
        {s: {a: [(1.0, 0, 0.0, False)] for a in range(3) if LEGAL[s, a]} for s in range(3)},
        np.eye(3),
        0.5,
    ],
)
def test_only_a_complete_table_turns_the_mask_off(table):
    env = Chain()
    env.P = table
    assert find_mask(env, *env.reset()).source == "info"
    assert find_mask(env, *env.reset(), setting=False) is None


@pytest.mark.parametrize(
    ("info", "message"),
    [
        ({}, "is missing"),
        ({"action_mask": [1, 1]}, "has length 2, but there are 3 actions"),
        ({"action_mask": None}, "has length 1"),
        ({"action_mask": [0, 1, 2]}, "must hold 1 for each legal action"),
        ({"action_mask": np.array([0, -np.inf, 0])}, "must hold 1 for each legal action"),
        ({"action_mask": np.zeros(3)}, "allows no action in a state that is not terminal"),
    ],
)
def test_a_bad_mask_is_refused_except_in_a_terminal_state(info, message):
    env = Chain()
    read = find_mask(env, *env.reset())
    with pytest.raises(MaskError, match=message):
        read(env, 0, info)
    assert read(env, 0, info, terminated=True).all()


def test_a_setting_that_cannot_be_met_is_refused():
    for env in (gymnasium.make("FrozenLake-v1"), tabular.random_mdp()):
        with pytest.raises(MaskError, match="action_mask is true, but"):
            Learner(env, Settings(), action_mask=True)
    with pytest.raises(MaskError, match="must be 'auto', True or False"):
        Learner(Chain(), Settings(), action_mask="false")
