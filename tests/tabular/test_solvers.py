import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tabular
from tabular import MDP, PolicyTruth, Truth, evaluate_policy, model_of, random_mdp
from tabular.policies import uniform
from tabular.solvers import bellman_backup
from tabular.textbook import problems
from tabular.trajectories import trajectories

SOLVERS = [tabular.value_iteration, tabular.policy_iteration, tabular.linear_programme]
SIZES = st.tuples(st.integers(1, 30), st.integers(1, 4), st.integers(1, 4), st.integers(0, 999))


def model(name):
    return model_of(gymnasium.make(name))


@pytest.mark.parametrize("method", ["linear", "iterative"])
def test_published_values_of_the_random_policy(method):
    def values(mdp, gamma):
        return evaluate_policy(mdp, uniform(mdp.available), gamma, method).v

    top_row = [3.309, 8.789, 4.428, 5.322, 1.492]
    assert values(problems.gridworld(), 0.9)[:5] == pytest.approx(top_row, abs=5e-4)
    top_rows = [0, -14, -20, -22, -14, -18, -20, -20]
    assert values(problems.small_gridworld(), 1)[:8] == pytest.approx(top_rows)
    assert values(problems.random_walk(), 1)[1:-1] == pytest.approx(np.arange(1, 6) / 6)
    long_walk = values(model("textbook/RandomWalk19-v0"), 1)[1:-1]
    assert long_walk == pytest.approx(np.linspace(-0.9, 0.9, 19), abs=1e-9)
    assert values(problems.predictor(), 1)[:2] == pytest.approx([0.75, 0.75])


@pytest.mark.parametrize("solve", SOLVERS)
def test_published_optimal_values(solve):
    def from_start(mdp, gamma):
        return mdp.start @ solve(mdp, gamma).v

    top_row = [21.977, 24.419, 21.977, 19.419, 17.477]
    assert solve(problems.gridworld(), 0.9).v[:5] == pytest.approx(top_row, abs=5e-4)
    assert from_start(problems.cliff(), 1) == pytest.approx(-13)
    assert from_start(model("CliffWalking-v1"), 1) == pytest.approx(-13)
    assert from_start(problems.windy_gridworld(), 1) == pytest.approx(-15)
    assert from_start(problems.dyna_maze(), 0.95) == pytest.approx(0.95**13)  # paid on step 14
    assert from_start(model("FrozenLake-v1"), 1) == pytest.approx(14 / 17)
    assert solve(problems.maximization_bias(), 1).q[0, :2] == pytest.approx([0, -0.1])
    assert solve(problems.exploration_trap(), 1).q[0, :2] == pytest.approx([1, 10])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(SIZES, st.sampled_from([0, 0.5, 0.9, 0.99]), st.sampled_from([0, 0.2]))
def test_the_three_solvers_agree_on_random_mdps(sizes, gamma, ending):
    mdp = random_mdp(*sizes, ending)
    first, *others = (solve(mdp, gamma) for solve in SOLVERS)
    for other in others:
        assert abs(first.v - other.v).max() < 1e-8 and abs(first.q - other.q).max() < 1e-8
    assert abs(first.advantage.max(axis=1)).max() < 1e-8
    for policy in first.greedy(), tabular.policy_from_v(mdp, first.v, gamma):
        assert abs(evaluate_policy(mdp, policy, gamma).v - first.v).max() < 1e-8


@settings(max_examples=30, derandomize=True, deadline=None)
@given(SIZES, st.sampled_from([1e-1, 1e-3, 1e-6]), st.sampled_from([0, 0.2]))
def test_value_iteration_keeps_its_tolerance(sizes, tolerance, ending):
    mdp = random_mdp(*sizes, ending)
    exact = tabular.policy_iteration(mdp, 0.95).v
    assert abs(tabular.value_iteration(mdp, 0.95, tolerance).v - exact).max() <= tolerance


def test_a_large_model_is_solved_without_a_direct_solve():
    mdp = random_mdp(3000)
    q = tabular.policy_iteration(mdp, 0.9).q
    assert abs(bellman_backup(mdp, q, 0.9) - q).max() < 1e-9
    figures = Truth(mdp, 0.9).compare(q)
    assert figures["greedy_value"] == pytest.approx(figures["optimal_value"], abs=1e-6)


def test_the_backup_for_q_has_gamma_and_a_plain_max():
    mdp = MDP.from_arrays([[[0.25, 0.75]] * 2, [[1, 0]] * 2], [[1, 2], [3, 4]])
    q = bellman_backup(mdp, np.array([[4.0, 8.0], [-4.0, -12.0]]), 0.5)
    assert q.tolist() == [[1 + 0.5 * (2 - 3), 2 + 0.5 * (2 - 3)], [3 + 4, 4 + 4]]


def test_a_policy_that_never_ends_has_no_undiscounted_value():
    cliff = problems.cliff()
    with pytest.raises(ValueError, match="From state 0 the policy never ends"):
        evaluate_policy(cliff, [0] * cliff.states, 1.0)
    assert evaluate_policy(cliff, [0] * cliff.states, 0.5).v[0] == pytest.approx(-2)


def test_a_policy_that_all_but_never_ends_is_not_given_a_value_made_of_rounding():
    """The end is 30 steps upstream, against odds of 7 to 3: some 1e11 steps. At 60, some 1e22."""

    def value(states):
        moves = [(0.3, 1), (0.7, -1)]
        outcomes = [
            (s, 0, p, min(max(s + step, 0), states - 1), -1, s + step == states)
            for s in range(states)
            for p, step in moves
        ]
        return evaluate_policy(MDP.from_outcomes((states, 1), outcomes), [0] * states, 1.0).v[0]

    assert -1e12 < value(30) < -1e11
    with pytest.raises(ValueError, match="too long to value"):
        value(60)


@pytest.mark.parametrize("solve", SOLVERS)
def test_undiscounted_problems_with_loops(solve):
    def stay_or_leave(staying):
        return MDP.from_outcomes((1, 2), [(0, 0, 1, 0, staying, False), (0, 1, 1, 0, -1, True)])

    assert solve(stay_or_leave(0), 1.0).v == pytest.approx([-1])  # the best policy that ends
    with pytest.raises(ValueError, match="unbounded"):
        solve(stay_or_leave(1), 1.0)
    with pytest.raises(ValueError, match="no policy ever ends"):
        solve(problems.gridworld(), 1.0)


@pytest.mark.parametrize("horizon", range(5))
def test_enumerating_trajectories_equals_that_many_backups(horizon):
    mdp, policy = random_mdp(6, 2, 2, ending=0.2), np.tile([0.3, 0.7], (6, 1))
    v = np.zeros(6)
    for _ in range(horizon):
        v = (policy * tabular.q_from_v(mdp, v, 0.8)).sum(axis=1)
    assert tabular.expected_return(mdp, policy, 2, horizon, 0.8) == pytest.approx(v[2])
    assert sum(t.probability for t in trajectories(mdp, policy, 2, horizon)) == pytest.approx(1)


def test_too_many_trajectories_are_refused():
    with pytest.raises(ValueError, match="too many trajectories"):
        tabular.expected_return(random_mdp(), [0] * 50, 0, 500, 0.9)


def test_truth_on_a_table_worked_by_hand():
    truth = Truth(problems.exploration_trap(actions=2), 1.0)
    figures = truth.compare([[1, -2], [10, -995], [77, 77]])  # the last state is never acted in
    assert figures == pytest.approx(
        {"q_rmse": 13 / 2, "q_max_error": 12, "greedy_value": 1, "optimal_value": 10}
    )
    assert truth.compare([[0, 0], [1, 0], [0, 0]])["greedy_value"] == pytest.approx(5.5)


def test_truth_leaves_out_what_has_no_value():
    always_up = np.tile([1.0, 0, 0, 0], (48, 1))
    truth = Truth(problems.cliff(), 1.0)
    assert set(truth.compare(always_up)) == {"optimal_value", "q_rmse", "q_max_error"}
    assert set(truth.compare(always_up * np.nan)) == {"optimal_value"}
    assert np.isfinite(truth.compare(always_up * 1e300)["q_rmse"])
    assert PolicyTruth(problems.cliff(), always_up, 1.0).compare(np.zeros(48)) == {}
    assert Truth(problems.gridworld(), 1.0).compare(np.zeros((25, 4))) == {}


def test_truth_ignores_loops_that_are_free_or_never_entered():
    lake = Truth(model("FrozenLake-v1"), 1.0)
    assert lake.compare(np.tile([0, 0, 0, 1], (16, 1)))["greedy_value"] == 0  # stays in the top row
    cliff = Truth(problems.cliff(), 1.0)
    q = cliff.q.copy()
    q[0, 0] = 0  # the far corner now walks into the wall for ever
    assert cliff.compare(q)["greedy_value"] == pytest.approx(-13)
