"""Evaluation curves: one run's, and the mean over seeds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlathlon.adapters.task import ScoreRange
from rlathlon.reports.statistics.summary import t_factor
from rlathlon.tracking.journal import Record
from rlathlon.tracking.run_folder import RunFolder

Axis = Literal["steps", "cpu_seconds"]
_MOST_POINTS = 100


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray
    cpu_seconds: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, folder: RunFolder) -> "Curve":
        return cls.of_metric(folder.journal.records("eval"), "eval/score")

    @classmethod
    def of_metric(cls, records: Iterable[Record], metric: str) -> "Curve":
        """Where it was logged as a finite number."""
        own = (record for record in records if math.isfinite(record.metrics.get(metric, math.nan)))
        columns = [(record.step, record.cpu_seconds, record.metrics[metric]) for record in own]
        return cls(*np.array(columns, float).reshape(-1, 3).T)

    def smoothed(self, points: int) -> "Curve":
        """A centred moving average. It narrows towards the ends, which stay as they are, so nothing lags."""
        if points == 1:
            return self
        edges, sums = np.arange(len(self.scores) + 1), np.append(0, self.scores.cumsum())
        middles = edges[:-1] + 0.5
        reach = np.minimum(points / 2, np.minimum(middles, middles[::-1]))  # an even window ends in two halves
        within = np.interp(middles + reach, edges, sums) - np.interp(middles - reach, edges, sums)
        return Curve(self.steps, self.cpu_seconds, within / (2 * reach))

    def ending_at(self, score: float, since: int, end: int, pace: float) -> "Curve":
        """As it is up to step `since`, and then at `score` up to step `end`. `pace` is in CPU seconds a step."""
        kept = self.steps <= min(since, end - 1)
        steps = np.unique([min(end, since + 1) if kept.any() else 0, end]).astype(float)
        cpu_seconds = np.maximum.accumulate(np.append(self.cpu_seconds[kept], pace * steps))
        return Curve(
            np.append(self.steps[kept], steps), cpu_seconds, np.append(self.scores[kept], np.full(len(steps), score))
        )

    def height_with_divergence(self, score: float, since: int, end: int) -> float:
        """`mean_height`, for a run that has diverged at step `since` and counts at `score` from then on."""
        return self.ending_at(score, since, end, 0.0).mean_height(end)

    def reaches(self, step: int) -> bool:
        return bool(len(self.steps) and self.steps[-1] >= step)

    def at(self, step: int) -> float:
        return float(np.interp(step, self.steps, self.scores))

    def mean_height(self, end: int) -> float:
        """The area under it up to exactly `end`, divided by the steps. A long last rollout adds nothing."""
        knots = [*self.steps[self.steps < end], end]
        heights = np.interp(knots, self.steps, self.scores)
        return float(np.trapezoid(heights, knots) / (end - knots[0]) if len(knots) > 1 else heights[0])

    def steps_to(self, threshold: float) -> int | None:
        """The first evaluation at or above it."""
        return next((int(step) for step in self.steps[self.scores >= threshold]), None)


@dataclass(frozen=True)
class MeanCurve:
    x: np.ndarray
    mean: np.ndarray
    half_width: np.ndarray | None  # of the pointwise 95% t interval; None for one seed

    def band(self, possible: ScoreRange) -> tuple[np.ndarray, np.ndarray] | None:
        if self.half_width is None:
            return None
        low, high = possible.widened_to(self.mean)
        return np.maximum(self.mean - self.half_width, low), np.minimum(self.mean + self.half_width, high)


def mean_curve(curves: Sequence[Curve], axis: Axis = "steps", looks: int = 1) -> MeanCurve:
    """It covers only what all of them do, so that every point is of the same seeds."""
    xs = [getattr(curve, axis) for curve in curves]
    end = min(x[-1] for x in xs)
    start = min(end, max(x[0] for x in xs))
    grid = np.unique(np.concatenate(xs))
    grid = grid[(start <= grid) & (grid <= end)]
    if len(grid) > _MOST_POINTS:
        grid = np.linspace(start, end, _MOST_POINTS + 1)
    heights = np.array([np.interp(grid, x, curve.scores) for x, curve in zip(xs, curves, strict=True)])
    count = len(curves)
    half = heights.std(0, ddof=1) * t_factor(count - 1, looks) / np.sqrt(count) if count > 1 else None
    return MeanCurve(grid, heights.mean(0), half)
