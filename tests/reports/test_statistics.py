import tracemalloc

import numpy as np
import pytest
import scipy.stats

from dqn.reports import published, statistics
from dqn.reports.curves import Curve, mean_curve

X = [np.array([0.0, 1, 2, 9]), np.array([3.0, 4, 5, 40]), np.array([-8.0, 6, 7, 11])]


def test_aggregates_worked_by_hand():
    assert statistics.iqm(X) == (2 + 3 + 4 + 5 + 6 + 7) / 6
    assert statistics.median(X) == 4  # of the tasks' means: 3, 13 and 4
    assert statistics.mean(X) == pytest.approx(20 / 3)


@pytest.mark.parametrize("runs", range(1, 10))
def test_iqm_is_scipys_trimmed_mean(runs):
    scores = np.random.default_rng(runs).lognormal(size=runs)
    assert statistics.iqm([scores]) == pytest.approx(scipy.stats.trim_mean(scores, 0.25))


def test_profile_counts_runs_strictly_above_and_weighs_tasks_equally():
    scores = [np.array([0.0, 1]), np.array([1.0, 2, 3, 4])]
    assert statistics.profile(scores, np.array([-1, 0, 1, 4])).tolist() == [1, 0.75, 0.375, 0]


def test_probability_of_improvement_counts_a_tie_as_a_half():
    x, y = [np.array([1.0, 2]), np.array([5.0])], [np.array([2.0, 0, 3]), np.array([4.0])]
    # On the first task x wins 2 of 6 pairs and ties 1; on the second it wins the only one.
    assert statistics.improvement(x + y) == pytest.approx((2.5 / 6 + 1) / 2)


def test_students_interval_worked_by_hand():
    half = 4.30265 * 2 / 3**0.5
    assert statistics.mean_over_seeds(np.array([1.0, 3, 5])) == pytest.approx(
        (3, 3 - half, 3 + half), abs=1e-4
    )


def test_two_seeds_give_no_interval():
    assert statistics.mean_over_seeds(np.array([1.0, 3])) == (2, None, None)
    assert statistics.bootstrap(statistics.mean, [np.ones(9), np.array([2.0, 4])]) == (
        2,
        None,
        None,
    )


def test_the_bootstrap_never_mixes_tasks():
    _, low, high = statistics.bootstrap(statistics.mean, [np.arange(5.0), 100 + np.arange(5.0)])
    assert 50 < low < high < 54


@pytest.mark.parametrize("statistic", [statistics.iqm, statistics.median, statistics.mean])
def test_three_seeds_of_one_task_get_students_interval(statistic):
    scores = np.array([1.0, 3, 5])
    expected = scipy.stats.ttest_1samp(scores, 0).confidence_interval()
    assert statistics.bootstrap(statistic, [scores])[1:] == pytest.approx(expected, abs=0.2)


def test_steady_tasks_do_not_narrow_the_interval_of_an_erratic_one():
    erratic, steady = np.array([10.0, 30, 50]), np.array([-0.01, 0, 0.01])
    expected = scipy.stats.ttest_1samp(erratic / 5, 0).confidence_interval()
    estimate = statistics.bootstrap(statistics.mean, [erratic, *[steady] * 4])
    assert estimate[1:] == pytest.approx(expected, abs=0.4)


def test_winning_every_time_with_three_seeds_is_not_certainty():
    low, high = np.array([1.0, 2, 3]), np.array([7.0, 8, 9])
    least = scipy.stats.binomtest(3, 3).proportion_ci(method="wilson").low
    assert statistics.bootstrap_improvement([high, low]) == pytest.approx((1, least, 1))
    each_wins_one = statistics.bootstrap_improvement([high, low, low, high])
    assert each_wins_one == pytest.approx((0.5, least / 2, 1 - least / 2))
    profile = statistics.bootstrap_profile([low], np.array([0, 4]))
    assert np.array(profile) == pytest.approx(np.array([[1, 0], [least, 0], [1, 1 - least]]))


def test_memory_does_not_grow_with_the_seeds(monkeypatch):
    monkeypatch.setattr(statistics, "SCORES_AT_ONCE", 2**14)
    monkeypatch.setattr(statistics, "RESAMPLES", 500)

    def peak(seeds):
        x, y = np.random.default_rng(0).normal(size=(2, seeds))
        tracemalloc.start()
        value, _, _ = statistics.bootstrap_improvement([x, y])
        statistics.bootstrap_profile([x], np.linspace(-2, 2, 20))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert value == pytest.approx(np.mean(x[:, None] > y))
        return most

    assert peak(500) < 1.5 * peak(50)


def test_the_interval_holds_the_truth_about_95_times_in_100():
    rng, centres = np.random.default_rng(0), np.array([-2, -1, 0, 1, 2])  # the true IQM is 0
    held = []
    for study in range(600):
        scores = list(rng.normal(centres[:, None], 1, (5, 10)))
        _, low, high = statistics.bootstrap(statistics.iqm, scores, study)
        held.append(low <= 0 <= high)
    assert 0.925 < np.mean(held) < 0.975  # three standard errors


def test_atari_5_worked_by_hand():
    scores = [np.array([s]) for s in (0.99, -5, 0.09, 9.99, 0)]  # log₁₀(1 + percent): 2, 0, 1, 3, 0
    expected = (10 ** (2 * 0.3820 + 0.3108 + 3 * 0.1241) - 1) / 100
    assert published.atari_5(scores) == pytest.approx(expected)


def test_a_mean_curve_spans_only_what_every_seed_covers():
    short, long = Curve(np.array([2, 4]), np.array([0, 2])), Curve(*np.array([[0, 8], [0, 80]]))
    band = mean_curve([[short], [long]])
    assert (band.x.tolist(), band.y.value.tolist()) == ([2, 4], [10, 21])
