"""A repeated suite keeps its report, unless anything that the report shows has changed."""

from unittest import mock

import gymnasium as gym

from benchmarks.made_up import made_up_run, made_up_suite
from rlathlon.reports import report
from rlathlon.suites.running import _report


def test_a_report_is_written_again_only_after_a_change(store, monkeypatch):
    members = [made_up_run(store, "classic/CartPole", "ppo", seed, [1, 2 + seed]) for seed in range(3)]
    made_up_suite(store, "s", members[:2])
    page = store.report_folder("s") / "index.html"

    def is_written():
        with mock.patch.object(report._Files, "all", return_value={"index.html": b"page"}) as drawing:
            _report("s", coordinator := mock.Mock(store=store))
        coordinator.observer.note.assert_called_once_with(f"Report: {page}")
        return drawing.called

    assert is_written()
    for change in (
        lambda: made_up_suite(store, "s", members),
        lambda: made_up_run(store, "classic/CartPole", "ppo", 0, [1.5, 2]),  # the curve alone
        lambda: page.write_text("edited"),
        page.unlink,
        lambda: monkeypatch.setattr(gym.spec("CartPole-v1"), "reward_threshold", 123),
    ):
        assert not is_written()
        change()
        assert is_written()
