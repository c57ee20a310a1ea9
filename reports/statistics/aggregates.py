"""Aggregates of scores across tasks (Agarwal et al. 2021), with intervals that hold for few seeds.

A percentile bootstrap over 3 seeds covers the truth three times in four. Here the stratified bootstrap gives only a
standard error, with each task's spread scaled up by sqrt(n / (n - 1)), and the interval is Student's t with
Satterthwaite's degrees of freedom.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlathlon.common.errors import InputError
from rlathlon.reports.statistics.summary import Estimate, t_factor

AGGREGATE_METHOD = "95% stratified bootstrap interval over seeds, with Student's t for small samples"
RESAMPLES = 2000

# One array per task, with seeds on the last axis. Axes before it are resamples.
Scores = Sequence[np.ndarray]


def mean(scores: Scores) -> np.ndarray:
    return np.mean([task.mean(-1) for task in scores], 0)  # type: ignore[no-any-return]


def median(scores: Scores) -> np.ndarray:
    """Of the tasks' means."""
    return np.median([task.mean(-1) for task in scores], 0)


def optimality_gap(scores: Scores) -> np.ndarray:
    return mean([1 - np.minimum(task, 1) for task in scores])


def iqm(scores: Scores) -> np.ndarray:
    """The mean of the middle half of all runs. Each task weighs the same, however many seeds it has."""
    runs = np.concatenate(scores, -1)
    weights = np.concatenate([np.full(task.shape[-1], 1 / task.shape[-1] / len(scores)) for task in scores])
    cut = (len(weights) // 4) / len(weights)  # whole runs, as scipy's trim_mean cuts
    order = np.argsort(runs, -1)
    kept = np.diff(np.clip(np.cumsum(weights[order], -1), cut, 1 - cut), prepend=cut)
    return (np.take_along_axis(runs, order, -1) * kept).sum(-1) / (1 - 2 * cut)  # type: ignore[no-any-return]


AGGREGATES: dict[str, Callable[[Scores], np.ndarray]] = {f.__name__: f for f in (iqm, mean, median, optimality_gap)}


def aggregate(scores: Any) -> dict[str, Estimate]:
    """Each of AGGREGATES, for a (seeds, tasks) array. NaN marks a seed that a task does not have."""
    tasks = by_task(scores)
    return {name: bootstrapped(statistic, tasks) for name, statistic in AGGREGATES.items()}


def by_task(scores: Any) -> list[np.ndarray]:
    try:
        table = np.asarray(scores, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"scores: {error}. Give a (seeds, tasks) array, with NaN where a seed is missing.") from None
    columns: Any = table.reshape(len(table), -1).T if table.size and table.ndim in (1, 2) else []
    tasks = [column[~np.isnan(column)] for column in columns]
    if not tasks or not all(len(task) and np.isfinite(task).all() for task in tasks):
        raise InputError("scores: give a (seeds, tasks) array in which every task has a score, and none is infinite.")
    return tasks


def bootstrapped(
    statistic: Callable[[Scores], np.ndarray], tasks: Scores, resamples: int = RESAMPLES, looks: int = 1
) -> Estimate:
    """There is no interval if any task has only one seed. The same scores always give the same one."""
    value, seeds = float(statistic(tasks)), min(map(len, tasks))
    if seeds < 2:
        return Estimate(value, None, None, seeds)
    generator = np.random.default_rng(0)
    widened = [
        task.mean() + (task - task.mean()) * math.sqrt(len(task) / (len(task) - 1)) for task in map(np.sort, tasks)
    ]
    drawn = [task[generator.integers(len(task), size=(resamples, len(task)))] for task in widened]
    values = statistic(drawn)
    half = float(values.std(ddof=1) * t_factor(_degrees_of_freedom(values, drawn), looks))
    low = max(0.0, value - half) if statistic is optimality_gap else value - half
    return Estimate(value, low, value + half, seeds)


def _degrees_of_freedom(values: np.ndarray, drawn: Scores) -> float:
    """Satterthwaite's, from how much of the statistic's variance follows each task's mean."""
    centred = values - values.mean()
    shares = np.array([(centred @ (m := task.mean(-1) - task.mean())) ** 2 / (m @ m or 1) for task in drawn])
    freedom = np.array([task.shape[-1] - 1 for task in drawn])
    if shares.sum() == 0:
        return float(freedom.min())
    shares /= shares.sum()
    return float(1 / (shares**2 / freedom).sum())


@dataclass(frozen=True)
class Profile:
    """The share of runs that score above each threshold. The band is pointwise."""

    share: np.ndarray
    low: np.ndarray | None
    high: np.ndarray | None


def performance_profile(tasks: Scores, thresholds: np.ndarray, looks: int = 1) -> Profile:
    above = [(task[:, None] > thresholds).mean(0) for task in tasks]
    share: np.ndarray = np.mean(above, 0)
    if min(map(len, tasks)) < 2:
        return Profile(share, None, None)
    # What the widened bootstrap's variance comes to, for a mean of indicators.
    variance = sum(p * (1 - p) / (len(task) - 1) for p, task in zip(above, tasks, strict=True)) / len(tasks) ** 2
    half = np.sqrt(variance) * t_factor(sum(len(task) - 1 for task in tasks), looks)
    return Profile(share, np.clip(share - half, 0, 1), np.clip(share + half, 0, 1))
