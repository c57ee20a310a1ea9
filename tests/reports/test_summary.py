import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rlathlon.display.tables import results_table
from rlathlon.reports.summary import summarize, t_half_width
from rlathlon.tracking.manifest import Manifest, Member


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=30, unique=True))
def test_the_interval_is_scipys(scores):
    low, high = stats.ttest_1samp(scores, 0).confidence_interval()
    assert t_half_width(scores) == pytest.approx((high - low) / 2)


def test_failed_runs_are_shown_and_other_setups_are_not_pooled(store):
    row = store.row(Manifest("suite", ()), Member("id", "task", "[bold]a", 0, 100, "setup", "key", None))
    rows = [
        dataclasses.replace(row, state="done", score=10.0),
        dataclasses.replace(row, state="done", score=20.0),
        dataclasses.replace(row, state="failed"),
        dataclasses.replace(row, state="done", score=99.0, setup="other"),
    ]
    pooled, alone = summarize(rows)
    assert (pooled.mean, pooled.seeds, pooled.unfinished) == (15, 2, {"failed": 1})
    assert (alone.mean, alone.half_width) == (99, None)
    assert " ".join(results_table(rows).splitlines()[1].split()) == "task [bold]a 2 15.0 -48.5 to 78.5 0 0.0 1 failed"
