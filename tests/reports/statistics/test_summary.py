import re
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.made_up import made_up_run, made_up_suite
from rlathlon.display.tables import results_table
from rlathlon.reports.statistics.summary import t_half_width


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=30, unique=True))
def test_the_interval_is_scipys(scores):
    low, high = stats.ttest_1samp(scores, 0).confidence_interval()
    assert t_half_width(scores) == pytest.approx((high - low) / 2)


def test_failed_runs_are_shown_and_other_setups_are_not_pooled(store):
    run = partial(made_up_run, store, "classic/CartPole", "[bold]a")
    members = [run(0, [9, 10]), run(1, [9, 20]), run(2, [9], state="failed"), run(0, [9, 99], settings="other")]
    made_up_suite(store, "suite", members)
    pooled, alone = (" ".join(line.split()) for line in results_table(store, store.rows_of("suite")).splitlines()[1:3])
    assert re.fullmatch(r"classic/CartPole \[bold]a \(.+\) 2 of 3 15.0 1.00 to 78.5 1,000 10.0 1 failed", pooled)
    assert re.fullmatch(r"classic/CartPole \[bold]a \(.+\) 1 99.0 - 1,000 10.0", alone)
