"""Estimates how long a suite still has to run, from the speeds seen so far."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from rlathlon.tracking.store import RunRow
from rlathlon.training.events import Event


class TimeLeft:
    """Runs that differ only in their seed are taken to be equally fast. Those not yet seen get the average."""

    def __init__(self, rows: Iterable[RunRow], cores: int) -> None:
        self._cores = cores
        self._rows = {row.id: row for row in rows if not row.is_settled}
        self._steps_left = {run_id: max(0, row.budget - row.steps) for run_id, row in self._rows.items()}
        self._last_seen: dict[str, tuple[float, int]] = {}
        self._seconds: dict[str, float] = defaultdict(float)  # by setup
        self._steps: dict[str, int] = defaultdict(int)

    def observe(self, event: Event, now: float) -> None:
        row = self._rows[event.run_id]
        if event.kind == "progress" and event.run_id in self._last_seen:
            then, steps = self._last_seen[event.run_id]
            self._seconds[row.setup] += now - then
            self._steps[row.setup] += event.steps - steps
        if event.kind in ("started", "progress"):
            self._last_seen[event.run_id] = now, event.steps
            self._steps_left[event.run_id] = max(0, row.budget - event.steps)
        elif event.kind in ("done", "failed", "paused"):
            self._steps_left.pop(event.run_id, None)

    def of_run(self, run_id: str) -> float | None:
        setup = self._rows[run_id].setup
        if self._steps[setup] > 0:
            return self._steps_left[run_id] * self._seconds[setup] / self._steps[setup]
        paces = [self._seconds[other] / steps for other, steps in self._steps.items() if steps > 0]
        return self._steps_left[run_id] * fmean(paces) if paces else None

    def of_suite(self) -> float | None:
        if not any(self._steps.values()):
            return None
        times = [self.of_run(run_id) or 0.0 for run_id in self._steps_left]
        return max([sum(times) / self._cores, *times])
