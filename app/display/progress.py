"""A suite's progress on standard error: live bars in a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column

from rlathlon.common.settings.quantities import counted, number
from rlathlon.display.text import duration
from rlathlon.suites.planning.plan import Plan
from rlathlon.suites.time_left import TimeLeft
from rlathlon.tracking.store import RunRow
from rlathlon.training.events import Event

_MOST_NOTES, _MOST_BARS = 20, 16
_SECONDS_BETWEEN_ESTIMATES = 0.5  # one goes through every run that is left


@contextmanager
def show_progress(*, quiet: bool = False) -> Iterator["Lines"]:
    if quiet or not sys.stderr.isatty():
        yield Silence() if quiet else Lines()
        return
    console = Console(stderr=True)
    with Progress(
        TextColumn(
            "{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=max(10, console.width - 55))
        ),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[detail]}", markup=False, table_column=Column(no_wrap=True)),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    ) as bars:
        yield Bars(bars)


class Lines:
    """A line when a run starts or ends, and one now and then for the whole suite."""

    def __init__(self) -> None:
        self._rows: dict[str, RunRow] = {}
        self._time_left = TimeLeft([], 1)
        self._under_way: dict[str, Event] = {}
        self._waited_for: set[str] = set()
        self._ended, self._to_do, self.cores = 0, 0, 1
        self._began = self._last_update = time.monotonic()

    def note(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def searching(self, name: str, ended: int, total: int, seconds_left: float | None) -> None:
        if seconds_left is not None and (now := time.monotonic()) - self._last_update > 60:
            self._last_update = now
            self.note(f"{name}: {ended}/{total} trials, {_left(seconds_left)}")

    def planned(self, plan: Plan, rows: list[RunRow], cores: int) -> None:
        self._rows = {row.id: row for row in rows}
        self._time_left, self.cores = TimeLeft(rows, cores), cores
        self._ended, self._to_do = 0, sum(not row.is_settled for row in self._rows.values())
        done = len(self._rows) - self._to_do
        runs = counted(len(self._rows), "run")
        self.note(f"{plan.manifest.name}: {runs}, {done} done already, on {counted(cores, 'core')}")
        for text in plan.notes[:_MOST_NOTES]:
            self.note(f"note: {text}")
        if len(plan.notes) > _MOST_NOTES:
            self.note(f"note: and {len(plan.notes) - _MOST_NOTES} more.")

    def event(self, event: Event) -> None:
        self._time_left.observe(event, time.monotonic())
        name = self._name(event.run_id)
        if event.kind in ("started", "progress"):
            self._under_way[event.run_id] = event
            self._show_progress(event)
        elif event.kind == "note":
            self.note(f"{name}: {event.message}")
        elif event.kind == "busy":
            if event.run_id not in self._waited_for:
                self.note(f"{name}: another command is training it; waiting")
            self._waited_for.add(event.run_id)
        else:
            self._under_way.pop(event.run_id, None)
            self._ended += 1
            outcome = {
                "done": f"done, score {number(event.score)} after {event.steps:,} steps",
                "paused": f"interrupted at step {event.steps:,}",
                "failed": f"FAILED: {event.message}",
            }[event.kind]
            self.note(f"[{self._ended}/{self._to_do}] {name}: {outcome}")

    def _show_progress(self, event: Event) -> None:
        now = time.monotonic()
        if event.kind == "started":
            preset = self._rows[event.run_id].preset
            how = event.message or (f"started with the preset {preset}" if preset else "started with no preset")
            self.note(f"{self._name(event.run_id)}: {how} (run {event.run_id})")
        # Ever rarer, so that the log of a week's job stays readable.
        elif now - self._last_update > min(600, max(10, (now - self._began) / 10)):
            self._last_update = now
            runs = [f"{self._name(run_id)} {self._share(latest):.0%}" for run_id, latest in self._under_way.items()]
            self.note(f"[{self._ended}/{self._to_do}] {_left(self._time_left.of_suite())}: {', '.join(runs[:4])}")

    def _name(self, run_id: str) -> str:
        row = self._rows[run_id]
        return f"{row.algorithm} {row.task} seed {row.seed}"

    def _share(self, event: Event) -> float:
        return min(1.0, event.steps / self._rows[event.run_id].budget)


class Silence(Lines):
    def note(self, text: str) -> None:
        pass


class Bars(Lines):
    """One bar for the suite, and one for each run under way."""

    def __init__(self, bars: Progress) -> None:
        super().__init__()
        self._bars = bars
        self._suite_bar = bars.add_task("checking the plan", total=None, detail="")
        self._run_bars: dict[str, TaskID] = {}

    def note(self, text: str) -> None:
        self._bars.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def searching(self, name: str, ended: int, total: int, seconds_left: float | None) -> None:
        detail = f"{ended}/{total} trials, {_left(seconds_left)}"
        self._bars.update(self._suite_bar, description=name, completed=ended, total=total, detail=detail)

    def planned(self, plan: Plan, rows: list[RunRow], cores: int) -> None:
        super().planned(plan, rows, cores)
        self._bars.update(self._suite_bar, description=plan.manifest.name, completed=0, total=self._to_do, detail="")

    def event(self, event: Event) -> None:
        super().event(event)
        if event.is_last and event.run_id in self._run_bars:
            self._bars.remove_task(self._run_bars.pop(event.run_id))
        if (now := time.monotonic()) - self._last_update < _SECONDS_BETWEEN_ESTIMATES and self._ended < self._to_do:
            return
        self._last_update = now
        completed = self._ended + sum(map(self._share, self._under_way.values()))
        detail = f"{self._ended}/{self._to_do} runs, {_left(self._time_left.of_suite())}"
        self._bars.update(self._suite_bar, completed=completed, detail=detail)

    def _show_progress(self, event: Event) -> None:
        if event.run_id not in self._run_bars and len(self._run_bars) < _MOST_BARS:
            self._run_bars[event.run_id] = self._bars.add_task(f"  {self._name(event.run_id)}", total=1, detail="")
        if event.run_id in self._run_bars:
            share = self._share(event)
            detail = f"{share:4.0%} score {number(event.score)}, {_left(self._time_left.of_run(event.run_id))}"
            self._bars.update(self._run_bars[event.run_id], completed=share, detail=detail)


def _left(seconds: float | None) -> str:
    return "timing" if seconds is None else f"{duration(seconds)} left"
