"""Seeds in batches, the power of fixed seeds and a sweep's headline, against SciPy and in simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import verdicts
from rlathlon.reports.statistics.comparisons import compare_on_tasks, welch
from rlathlon.reports.statistics.sequential import in_turn, permutation_p


@given(st.integers(0, 999), st.integers(2, 9), st.integers(2, 30), st.integers(1, 60))
def test_welch_for_several_looks_is_scipys_at_a_stricter_level(seed, n, m, looks):
    dice = np.random.default_rng(seed)
    first, second = dice.normal(2, 1, n), dice.normal(0, 3, m)
    (effect, p), expected = welch(first, second, looks), stats.ttest_ind(first, second, equal_var=False)
    assert (effect.low, effect.high) == pytest.approx(expected.confidence_interval(1 - 0.05 / looks))
    assert p == pytest.approx(min(1, expected.pvalue * looks))


@pytest.mark.parametrize(("seeds", "tolerance"), [(5, 1e-12), (10, 0.01)])
def test_the_permutation_test_is_scipys(seeds, tolerance):
    samples = np.random.default_rng(seeds).exponential(size=(2, seeds)) + np.array([[0.7], [0]])
    expected = stats.permutation_test(samples, lambda a, b, axis: a.mean(axis) - b.mean(axis), n_resamples=np.inf)
    assert permutation_p(*samples, 0.001) == pytest.approx(expected.pvalue, abs=tolerance)


def test_five_seeds_on_two_peaks_decide_only_where_chance_could_not_have_split_them():
    apart = [(1 + np.arange(5) / 1000, np.arange(5) / 1000)]
    assert in_turn(apart, 6)[1] < 0.05  # 2 of the 252 splits are as far apart, which is within a sixth of 5%
    effect, p = in_turn(apart, 7)
    assert (p, effect.low) == (pytest.approx(7 * 2 / 252), 0)


@given(st.integers(0, 999), st.floats(0, 3), st.sampled_from(list(verdicts.SHAPES)))
def test_the_interval_leaves_out_zero_just_when_there_is_a_verdict(seed, shift, shape):
    first, second = verdicts.SHAPES[shape](np.random.default_rng(seed), 60).reshape(2, 30)
    effect, p = in_turn(((first[:n] + shift, second[:n]) for n in verdicts.LOOKS), 18)
    assert (p < 0.05) == (effect.low > 0 or effect.high < 0)
    assert p < 0.05 or effect.seeds == 30


@pytest.mark.parametrize("shape", verdicts.SHAPES)
@pytest.mark.parametrize("algorithms", [2, pytest.param(5, marks=pytest.mark.long)])
def test_false_verdicts_are_rare_and_true_ones_come_early(shape, algorithms):
    false, _, _ = verdicts.experiments([shape] * algorithms, [0] * algorithms, 600)
    _, _, seeds = verdicts.experiments([shape] * algorithms, [2] + [0] * (algorithms - 1), 60)
    assert 0 < false <= 0.05
    assert 5 < seeds <= 15


def test_a_sweeps_headline_is_unbiased_where_its_best_cell_is_not():
    headline, error, best = verdicts.sweep_bias("skewed", 24, 5, 2000)
    assert abs(headline) < 3 * error < 0.1 * best


def test_the_detectable_difference_is_found_four_times_in_five():
    sample = stats.zscore(np.arange(17.0), ddof=1)
    assert (difference := compare_on_tasks({"t": {"a": sample, "b": sample}})[0].detectable) == pytest.approx(
        1, abs=0.02
    )  # as tables of power have it
    first, second = np.random.default_rng(0).normal(size=(2, 20_000, 17))
    assert (stats.ttest_ind(first + difference, second, axis=1).pvalue < 0.05).mean() == pytest.approx(0.8, abs=0.01)
