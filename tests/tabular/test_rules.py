"""Each rule against numbers worked by hand, and against a naive twin fed the same experience."""

from dataclasses import replace

import numpy as np
import pytest

from tabular import ALGORITHMS, MDP, Epsilon, Learner, Settings, Temperature, rules
from tabular.agent import alpha
from tabular.jit import compiled
from tabular.returns import forward_view
from tabular.settings import MAX_WINDOW, N_STEP
from tabular.textbook import problems

MAZE = problems.random_mdp(6, 3, 3, seed=1, ending=0.2)
INITIAL = (0.5, -0.2, 0.1, 0.0, 0.9, -0.7)
BASE = Settings(gamma=0.9, epsilon=Epsilon(0.3, 0.3, 0), initial_value=INITIAL, lam=0.8)
METHODS = [(name, 1) for name in ALGORITHMS] + [(name, 3) for name in N_STEP]


def chain(*rewards, **options):
    """States 0, 1, … in a row, with one action; the last reward terminates."""
    end = len(rewards) - 1
    outcomes = [(s, 0, 1, min(s + 1, end), r, s == end) for s, r in enumerate(rewards)]
    return MDP.from_outcomes((end + 1, 1), outcomes, **options)


def twin(episodes, settings):
    """The textbook's pseudocode, with dense traces and whole episodes."""
    name, gamma = settings.algorithm, settings.gamma
    q = np.tile(np.array(INITIAL)[:, None], 1 if settings.predicts else 3)
    counts = np.zeros(q.shape)

    def value(s, a):
        if name in ("q_learning", "q_lambda"):
            return q[s].max()
        return 0.3 * q[s].mean() + 0.7 * q[s].max() if name == "expected_sarsa" else q[s, a]

    for episode in episodes:
        pairs = [(s, 0 if settings.predicts else a) for s, a, _, _ in episode]
        rewards, end, z = [r for _, _, r, _ in episode], len(episode), np.zeros(q.shape)
        n = end if name.startswith("mc_") else settings.n_step
        for t, pair in enumerate(pairs):
            if name.startswith("mc_") and settings.visits == "first" and pair in pairs[:t]:
                continue
            target = sum(gamma**k * r for k, r in enumerate(rewards[t : t + n]))
            target += gamma**n * value(*pairs[t + n]) if t + n < end else 0
            cut = name == "q_lambda" and t + 1 < end and q[pairs[t + 1]] < value(*pairs[t + 1])
            counts[pair] += 1
            z[pair] = 1 if settings.trace == "replacing" else z[pair] + 1
            q += (settings.lr or counts.clip(1) ** -0.8) * (target - q[pair]) * z
            z *= gamma * settings.lam if name.endswith("_lambda") and not cut else 0
    return q


@pytest.mark.parametrize(
    "variant", [{"lr": 0.2}, {"lr_power": 0.8, "trace": "accumulating", "visits": "every"}]
)
@pytest.mark.parametrize(
    ("algorithm", "n"), [m for m in METHODS if m[0] not in ("double_q", "dyna_q")]
)
def test_a_rule_equals_its_naive_twin(recorded, algorithm, n, variant):
    """The twin sees executed actions only, so SARSA must execute the one it bootstrapped on."""
    env, settings = recorded(MAZE), replace(BASE, algorithm=algorithm, n_step=n, **variant)
    learner = Learner(env, settings, seed=3)
    learner.run(10_000, episodes=40)
    learnt = learner.v[:, None] if settings.predicts else learner.q
    assert learnt == pytest.approx(twin(env.episodes, settings), abs=1e-6)


def test_double_q_chooses_with_one_table_and_values_with_the_other():
    mdp = MDP.from_outcomes((2, 2), [(s, a, 1, 1, 1, s == 1) for s in (0, 1) for a in (0, 1)])
    changes = set()
    for seed in range(20):
        learner = Learner(mdp, Settings("double_q", gamma=0.5, lr=1.0), seed)
        state = learner.state_dict()
        state["twins"][:, 1] = [[10, 2], [4, 6]]
        learner.load_state_dict(state)
        learner.run(1)
        twins = learner.state_dict()["twins"]
        changes.add(tuple(twins[:, 0].sum(axis=1)))
        assert learner.q[0].tolist() == twins[:, 0].mean(axis=0).tolist()
    assert changes == {(1 + 0.5 * 4, 0), (0, 1 + 0.5 * 2)}


def test_dyna_plans_with_what_it_has_seen():
    learner = Learner(chain(0, 0, 8), Settings("dyna_q", gamma=0.5, lr=1.0, planning_steps=100))
    learner.run(3)
    assert learner.v.tolist() == [2, 4, 8]


@pytest.mark.parametrize(("algorithm", "n"), METHODS)
def test_truncation_bootstraps(algorithm, n):
    loop = MDP.from_outcomes((1, 1), [(0, 0, 1, 0, 1, False)], time_limit=5)
    learner = Learner(loop, Settings(algorithm, gamma=0.9, lr=0.2, n_step=n))
    assert learner.run(5000).lengths.tolist() == [5] * 1000
    assert learner.v == pytest.approx([10])


@pytest.mark.parametrize(("algorithm", "n"), METHODS)
def test_a_terminal_target_is_the_reward_alone_and_nothing_crosses_episodes(algorithm, n):
    outcomes = [(0, 0, 1, 1, 3, True), (1, 0, 1, 0, -5, True)]
    mdp = MDP.from_outcomes((2, 1), outcomes, start=[0.5, 0.5])
    settings = Settings(algorithm, gamma=1.0, lam=1.0, lr=1.0, n_step=n, initial_value=100.0)
    learner = Learner(mdp, settings)
    learner.run(50)
    assert learner.v.tolist() == [3, -5]


def test_n_step_returns_at_a_truncation():
    settings = Settings("td", gamma=0.5, lr=1.0, n_step=3, initial_value=(0, 0, 0, 100))
    learner = Learner(chain(1, 2, 4, 9, time_limit=3), settings)
    learner.run(3)
    assert learner.v.tolist() == [3 + 0.125 * 100, 4 + 0.25 * 100, 4 + 0.5 * 100, 100]


@pytest.mark.parametrize(("visits", "expected"), [("first", 2), ("every", 1.5)])
def test_one_state_visited_twice(visits, expected):
    twice = MDP.from_outcomes((1, 1), [(0, 0, 1, 0, 1, False)], time_limit=2)
    learner = Learner(twice, Settings("mc_prediction", gamma=1.0, visits=visits))
    learner.run(2)
    assert learner.v.tolist() == [expected]


def test_monte_carlo_learns_from_an_episode_that_never_ends():
    endless = MDP.from_outcomes((1, 1), [(0, 0, 1, 0, 1, False)])
    learner = Learner(endless, Settings("mc_control", gamma=0.9))
    assert learner.run(3 * MAX_WINDOW).steps.size == 0
    assert learner.v == pytest.approx([10])


@pytest.mark.parametrize(
    ("plain", "changes", "rule"),
    [
        ("td", {}, rules.n_step_td),
        ("td", {"algorithm": "td_lambda", "lam": 0.0}, None),
        ("sarsa", {}, rules.n_step_sarsa),
        ("sarsa", {"algorithm": "sarsa_lambda", "lam": 0.0}, None),
        ("q_learning", {}, rules.n_step_q_learning),
        ("q_learning", {"algorithm": "dyna_q", "planning_steps": 0}, None),
    ],
)
def test_a_general_method_reduces_to_the_plain_one(plain, changes, rule):
    settings = replace(BASE, algorithm=plain)
    simple, general = (
        Learner(MAZE, settings),
        Learner(MAZE, replace(settings, **changes), rule=rule),
    )
    simple.run(2000)
    general.run(2000)
    assert np.array_equal(simple.q, general.q)


def test_online_td_lambda_tends_to_the_forward_view_as_alpha_vanishes(recorded):
    env = recorded(problems.random_mdp(6, 3, 3, seed=1, ending=0.1))
    learner = Learner(env, replace(BASE, algorithm="td_lambda", trace="accumulating", lr=1e-7))
    learner.run(10_000, episodes=5)
    changes = [
        forward_view([x[0] for x in episode], [x[2] for x in episode], np.array(INITIAL), 0.9, 0.8)
        for episode in env.episodes
    ]
    assert (learner.v - INITIAL) / 1e-7 == pytest.approx(sum(changes), abs=1e-3)


BOLTZMANN = np.exp([2, 2, 0]) / np.exp([2, 2, 0]).sum()


@pytest.mark.parametrize(
    ("exploration", "expected"),
    [
        ("greedy", [0.5, 0.5, 0]),
        ("epsilon_greedy", [0.45, 0.45, 0.1]),
        ("random", [1 / 3] * 3),
        ("boltzmann", BOLTZMANN),
    ],
)
def test_action_frequencies_and_expectation_for_q_of_1_1_0(exploration, expected):
    outcomes = [(s, a, 1, 1, s * (a < 2), s == 1) for s in (0, 1) for a in range(3)]
    settings = replace(BASE, algorithm="expected_sarsa", exploration=exploration, lr=1.0)
    settings = replace(settings, initial_value=2.0, temperature=Temperature(0.5, 0.5, 0))
    learner = Learner(MDP.from_outcomes((2, 3), outcomes), settings)
    learner.run(60_000)
    assert learner.q[1].tolist() == [1, 1, 0]
    assert learner.state_dict()["updates"][0, 1] / 30_000 == pytest.approx(expected, abs=0.01)
    assert learner.q[0].max() == pytest.approx(0.9 * (expected[0] + expected[1]))


def test_a_rule_of_ones_own():
    @compiled
    def myopic(agent, step):
        s, a, r, _, _, _ = step
        agent.q[s, a] += alpha(agent, s, a) * (r - agent.q[s, a])

    learner = Learner(MAZE, Settings(exploration="random", lr_power=1.0), rule=myopic)
    learner.run(300_000)
    assert learner.q == pytest.approx(MAZE.rewards, abs=0.05)
