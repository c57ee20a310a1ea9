"""One algorithm on one task: what its seeds come to. `run`'s table and the report both show these."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from rlathlon.common.settings.quantities import counted, number
from rlathlon.reports.conditions import Condition, Run
from rlathlon.reports.statistics.curves import Curve
from rlathlon.reports.statistics.summary import Estimate, Seeds, mean_estimate
from rlathlon.tracking.store import RunRow


@dataclass(frozen=True)
class Threshold:
    score: float
    source: str

    def __str__(self) -> str:
        return f"{number(self.score)} ({self.source})"


@dataclass(frozen=True)
class Cell:
    """Its scores are of the runs that count: those that are done, and those that have diverged."""

    condition: Condition
    algorithm: str
    runs: list[Run]
    threshold: Threshold | None = None

    @cached_property
    def done(self) -> list[Run]:
        return [run for run in self.runs if run.row.state == "done"]

    @cached_property
    def counted(self) -> list[Run]:
        return [run for run in self.runs if self.condition.score_of(run) is not None]

    @property
    def seeds(self) -> Seeds:
        return Seeds(len(self.counted), len(self.runs))

    @property
    def diverged(self) -> int:
        return len(self.counted) - len(self.done)

    @property
    def not_counted(self) -> str:
        states = Counter(run.row.state for run in self.runs if self.condition.score_of(run) is None)
        return ", ".join(f"{count} {state}" for state, count in states.items())

    @cached_property
    def score(self) -> Estimate | None:
        return mean_estimate(self.scores(), self.condition.score_range, self.condition.looks)

    @cached_property
    def area(self) -> Estimate | None:
        return mean_estimate(self.areas(), self.condition.score_range, self.condition.looks)

    def scores(self) -> list[float]:
        return [score for run in self.runs if (score := self.condition.score_of(run)) is not None]

    def areas(self) -> list[float]:
        return [area for run in self.runs if (area := self.area_of(run)) is not None]

    def scores_by_seed(self) -> dict[int, float]:
        return {run.row.seed: score for run in self.runs if (score := self.condition.score_of(run)) is not None}

    def area_of(self, run: Run) -> float | None:
        curve, is_counted = self.curve_of(run), self.condition.score_of(run) is not None
        return curve.mean_height(run.row.budget) if is_counted and curve.reaches(run.row.budget) else None

    def curve_of(self, run: Run) -> Curve:
        """That of a run which has diverged goes on to the budget, at the score that it counts as."""
        if not run.row.diverged or (score := self.condition.score_of(run)) is None:
            return run.curve
        pace = run.row.cpu_seconds / run.row.steps if run.row.steps else self._usual_pace()
        return run.curve.ending_at(score, run.row.steps, run.row.budget, pace)

    def _usual_pace(self) -> float:
        return self.mean_of(lambda row: row.cpu_seconds / max(1, row.steps)) or 0.0

    def steps_to_threshold(self, run: Run) -> int | None:
        return None if self.threshold is None or run.row.diverged else run.curve.steps_to(self.threshold.score)

    @cached_property
    def reaching(self) -> tuple[int, float | None]:
        """How many seeds got to the threshold, and the median over all seeds of when. None if that is never."""
        steps = [self.steps_to_threshold(run) for run in self.counted]
        median = float(np.median([np.inf if step is None else step for step in steps or [None]]))
        return sum(step is not None for step in steps), None if median == np.inf else median

    @property
    def curves(self) -> list[Curve]:
        """Those that the mean is drawn from: of the runs that count, or while there are none, of those under way."""
        runs = self.counted or [run for run in self.runs if run.row.state != "failed"]
        return [curve for curve in map(self.curve_of, runs) if len(curve.steps) > 1]

    def mean_of(self, figure: Callable[[RunRow], float | None]) -> float | None:
        """Over the runs that are done and have it."""
        values = [value for run in self.done if (value := figure(run.row)) is not None]
        return fmean(values) if values else None

    @property
    def success_rate(self) -> float | None:
        """A seed that has diverged had no success, and neither had one whose episodes never reported any."""
        rates = [run.row.success_rate for run in self.counted]
        return fmean(rate or 0.0 for rate in rates) if any(rate is not None for rate in rates) else None


def cells_of(conditions: Sequence[Condition]) -> list[Cell]:
    return [Cell(condition, name, runs) for condition in conditions for name, runs in condition.runs.items()]


def seeds_phrase(numbers: Iterable[int]) -> str:
    """For the numbers of seeds that several entries have. Those with none are left out."""
    counts = sorted(set(numbers) - {0}) or [0]
    return counted(counts[0], "seed") if len(counts) == 1 else f"{counts[0]} to {counts[-1]} seeds"
