"""Against rliable, scipy and seeded simulations."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rlathlon
from benchmarks.reports import coverage_of
from rlathlon.adapters.families.atari_scores import ATARI5_WEIGHTS, RANDOM_AND_HUMAN
from rlathlon.reports.statistics import aggregates, comparisons
from rlathlon.reports.statistics.scales import atari5
from rlathlon.reports.statistics.summary import Estimate


@given(st.integers(1, 12), st.integers(1, 7), st.integers(0, 99))
def test_point_estimates_are_rliables(seeds, tasks, seed):
    metrics = pytest.importorskip("rliable.metrics")  # it cannot be installed on Python 3.14
    ours, theirs = np.random.default_rng(seed).normal(0.7, 0.5, (2, seeds, tasks)).round(1)  # with ties
    found = rlathlon.aggregate(ours, theirs)
    expected = {name: getattr(metrics, f"aggregate_{name}")(ours) for name in aggregates.AGGREGATES}
    expected["probability_of_improvement"] = metrics.probability_of_improvement(ours, theirs)
    assert found["value"].to_dict() == pytest.approx(expected)
    assert found["low"][:4].isna().all() == (seeds == 1)
    assert found.equals(rlathlon.aggregate(ours, theirs))


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("world", ["Gaussian, alike", "Gaussian, unlike"])
def test_intervals_cover(world, seeds):
    assert coverage_of(world, seeds, 1000, ("mean", "iqm")) == pytest.approx(
        {"task": 0.95, "mean": 0.95, "iqm": 0.95}, abs=0.03
    )


def test_the_simulation_can_tell_an_interval_that_does_not():
    assert coverage_of("Gaussian, alike", 3, 1000, (), plain=True)["task"] < 0.8


def test_for_one_task_the_mean_gets_students_interval():
    scores = [0.1, 0.9, 0.4, 0.35]
    found = rlathlon.aggregate(scores).loc["mean"]
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_1samp(scores, 0).confidence_interval()), abs=0.03)


def test_a_task_with_more_seeds_does_not_weigh_more():
    few = [[0.0, 10], [1, 12], [np.nan, 10], [np.nan, 12], [np.nan, 10], [np.nan, 12]]
    assert rlathlon.aggregate(few)["value"].tolist() == pytest.approx([5.5, 5.75, 5.75, 0.25])


@pytest.mark.parametrize("scores", [[], [[np.nan, 1]], [[1, np.inf]], [[1, 2], [3]], "text", np.ones((2, 2, 2))])
def test_what_is_no_table_of_scores(scores):
    with pytest.raises(rlathlon.InputError, match="seeds, tasks"):
        rlathlon.aggregate(scores)


def test_welch_in_closed_form():
    """With no spread in one sample, two values leave one degree of freedom, where t is Cauchy's distribution."""
    difference, p = comparisons.welch(np.array([2.0, 4.0]), np.zeros(3))
    half = np.tan(0.475 * np.pi)
    assert (difference.low, difference.high, p) == pytest.approx((3 - half, 3 + half, 1 - 2 * np.arctan(3) / np.pi))


def test_the_rank_test_is_mann_and_whitneys_on_one_task_and_gains_from_more():
    first, second = np.array([1.0, 4, 6, 7, 9]), np.array([0.0, 2, 3, 5])
    exact = stats.mannwhitneyu(first, second, method="exact").pvalue
    assert comparisons.rank_test([first], [second]) == pytest.approx(exact, abs=0.01)
    high, low = np.array([4.0, 5, 6]), np.array([1.0, 2, 3])
    assert comparisons.rank_test([high] * 2, [low] * 2) == pytest.approx(2 / 20**2, abs=0.002)


def test_each_of_the_two_tests_is_scipys_and_the_sharper_one_counts():
    dice, seeds = np.random.default_rng(0), {("t", "a"): [0, 1, 2, 3, 4], ("t", "b"): [4, 3, 2, 1, 0]}
    luck, noise = dice.normal(0, 100, 5), dice.normal(size=(2, 5))
    for first, second, test in (
        (luck + noise[0] + 5, luck + noise[1], stats.ttest_rel),
        (noise[0] + 5, -noise[0] + noise[1] / 9, partial(stats.ttest_ind, equal_var=False)),
    ):
        [found] = comparisons.compare_on_tasks({"t": {"a": first, "b": second[::-1]}}, seeds=seeds)
        expected = test(first, second)
        assert found.adjusted_p == pytest.approx(2 * expected.pvalue)
        assert (found.effect.low, found.effect.high) == pytest.approx(expected.confidence_interval(0.975))
        assert (found.verdict, found.flipped().verdict, found.flipped().outcome) == ("a is better",) * 2 + ("worse",)


@pytest.mark.parametrize("shared_luck", [0, 3])
def test_equal_algorithms_are_seldom_told_apart(shared_luck):
    dice, alarms = np.random.default_rng(0), 0
    seeds = {(task, name): range(5) for task in "xyz" for name in "abcd"}
    for _ in range(400):
        luck = shared_luck * dice.normal(size=5)
        scores = {task: {name: luck + dice.normal(size=5) for name in "abcd"} for task in "xyz"}
        alarms += any(comparison.is_decided for comparison in comparisons.compare_on_tasks(scores, seeds=seeds))
    assert 2 <= alarms <= 28  # 18 tests each; uncorrected, about half of the reports would have one


def test_an_interval_leaves_out_no_difference_just_when_there_is_a_verdict():
    dice, outcomes = np.random.default_rng(1), set()
    seeds = {(task, name): range(6) for task in "xy" for name in "abc"}
    for _ in range(25):
        scores = {task: {name: dice.normal(dice.normal(0, 2), 1, 6) for name in "abc"} for task in "xy"}
        across = comparisons.compare_across_tasks({name: [own[name] for own in scores.values()] for name in "abc"})
        for each in (*comparisons.compare_on_tasks(scores, seeds=seeds), *across):
            if each.effect.low is not None:
                assert each.is_decided != (each.effect.low <= (0 if each.task else 0.5) <= each.effect.high)
                outcomes.add((each.task is None, each.is_decided))
    assert len(outcomes) == 4


def test_runs_with_no_spread_prove_little():
    assert comparisons.welch(np.full(2, 500.0), np.full(2, 9.0)) == (Estimate(491, None, None, 2), pytest.approx(1 / 3))
    [comparison] = comparisons.compare_on_tasks({"t": {"a": np.full(3, 500.0), "b": np.full(3, 9.0)}})
    assert comparison.verdict == "undecided at 3 seeds"
    assert comparisons.probability_of_improvement([np.array([3.0, 4])], [np.array([1.0, 2])]).low is None


def test_a_profile_counts_runs_above_each_threshold():
    profile = aggregates.performance_profile([np.array([0.0, 1]), np.array([0.5, 2, 2, 2])], np.array([-1, 0.5, 1, 2]))
    assert profile.share.tolist() == [1, 0.625, 0.375, 0]


def test_atari5_of_published_scores():
    ppo = {"BattleZone": 19980, "DoubleDunk": -12.96, "NameThisGame": 6815.63, "Phoenix": 9517.73, "Qbert": 15228.25}
    games = [np.array([(ppo[g] - RANDOM_AND_HUMAN[g][0]) / np.ptp(RANDOM_AND_HUMAN[g])]) for g in ATARI5_WEIGHTS]
    scores = [atari5(list(ATARI5_WEIGHTS.values()), each) for each in (games, [np.ones(1)] * 5, [-np.ones(1)] * 5)]
    assert scores == pytest.approx([68.05, 85.05, 0], abs=0.02)
