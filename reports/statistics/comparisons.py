"""Whether the data shows a difference between two algorithms."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import nctdtrinc, stdtr

from rlathlon.adapters.task import UNBOUNDED, ScoreRange
from rlathlon.common.settings.quantities import counted
from rlathlon.reports.statistics.aggregates import Scores
from rlathlon.reports.statistics.summary import LEVEL, Estimate, t_factor

POWER = 0.8
MOST_IN_ALL_PAIRS = 12  # with more algorithms, each is compared with the first
IMPROVEMENT_METHOD = "95% Student's t interval from the variance of the ranks within tasks (Brunner and Munzel)"
_PERMUTATIONS = 20_000


@dataclass(frozen=True)
class Comparison:
    task: str | None  # None for all tasks together
    first: str
    second: str
    effect: Estimate  # on a task, the difference of the means; across tasks, the probability of improvement
    p: float | None  # None with a single seed
    adjusted_p: float | None = None  # by Holm's method
    lacks_runs: bool = False  # it then has no `p`
    detectable: float | None = None  # on a task: the true difference that these seeds show with the chance POWER
    shares_runs: bool = False  # the two have the same settings

    def of_the_same_runs(self) -> Self:
        effect = dataclasses.replace(self.effect, low=None, high=None)
        return dataclasses.replace(self, effect=effect, p=None, adjusted_p=None, detectable=None, shares_runs=True)

    @property
    def outcome(self) -> str:
        """For the first, in a word."""
        if self.shares_runs:
            return "the same runs"
        if self.adjusted_p is None or self.adjusted_p >= LEVEL:
            return "unfinished" if self.lacks_runs else f"undecided at {counted(self.effect.seeds, 'seed')}"
        return "better" if self.effect.value > (0.5 if self.task is None else 0) else "worse"

    @property
    def verdict(self) -> str:
        if self.shares_runs:
            return f"{self.first} and {self.second} have the same settings, so these are the same runs."
        if self.lacks_runs:
            return "No verdict, because some of the runs are unfinished or have failed."
        if self.adjusted_p is None:
            return f"One seed cannot show whether {self.first} and {self.second} differ."
        if self.adjusted_p >= LEVEL and self.task is not None and self.effect.low is None and self.effect.value:
            return f"{self.first} and {self.second} differ with no spread, on too few seeds for a rank test to tell."
        if self.adjusted_p >= LEVEL:
            return f"The data shows no difference between {self.first} and {self.second}."
        better, worse = (self.first, self.second) if self.outcome == "better" else (self.second, self.first)
        return f"{better} scores higher than {worse}."


def pairs(names: Sequence[str], wholes: Mapping[str, str] | None = None) -> list[tuple[str, str]]:
    """`wholes` has, for each name that is an ablation, the one name that it is compared with."""
    ablations = {name: whole for name, whole in (wholes or {}).items() if name in names and whole in names}
    rivals = [name for name in names if name not in ablations]
    is_crowded = len(rivals) > MOST_IN_ALL_PAIRS
    among = [(rivals[0], other) for other in rivals[1:]] if is_crowded else itertools.combinations(rivals, 2)
    return [*among, *ablations.items()]


def compare_on_tasks(
    scores: Mapping[str, Mapping[str, np.ndarray]],
    lacking: Collection[tuple[str, str]] = (),
    possible: Mapping[str, ScoreRange] | None = None,
    wholes: Mapping[str, str] | None = None,
    looks: int = 1,
) -> list[Comparison]:
    """`scores` and `lacking` are by task and algorithm. The correction is for all pairs on all tasks together."""
    compared = [(task, *pair) for task, by_name in scores.items() for pair in pairs(list(by_name), wholes)]

    def compare(task: str, first: str, second: str) -> Comparison:
        effect, p = welch(*(samples := (scores[task][first], scores[task][second])), looks)
        low, high = (possible or {}).get(task, UNBOUNDED).widened_to(np.concatenate(samples))
        lacks_runs = (task, first) in lacking or (task, second) in lacking
        effect = effect.within(ScoreRange(low - high, high - low))
        detectable = detectable_difference(*samples, looks * len(compared))
        return Comparison(task, first, second, effect, None if lacks_runs else p, None, lacks_runs, detectable)

    return holm([compare(*each) for each in compared])


def compare_across_tasks(
    scores: Mapping[str, Scores], lacking: Collection[str] = (), wholes: Mapping[str, str] | None = None, looks: int = 1
) -> list[Comparison]:
    """`scores` is by algorithm. Only ranks within a task count, so no normalisation plays a part."""

    def compare(first: str, second: str) -> Comparison:
        effect = probability_of_improvement(scores[first], scores[second], looks)
        lacks_runs = first in lacking or second in lacking
        p = None if lacks_runs else rank_test(scores[first], scores[second])
        return Comparison(None, first, second, effect, p and min(1.0, p * looks), lacks_runs=lacks_runs)

    return holm([compare(*pair) for pair in pairs(list(scores), wholes)])


def welch(first: np.ndarray, second: np.ndarray, looks: int = 1) -> tuple[Estimate, float | None]:
    """The interval and the p-value hold for so many looks at once."""
    difference, seeds = float(first.mean() - second.mean()), min(len(first), len(second))
    if seeds < 2:
        return Estimate(difference, None, None, seeds), None
    if np.ptp(first) == np.ptp(second) == 0:  # as on a task with a ceiling: only the ranks can speak
        p = 1.0 if first[0] == second[0] else 2 / math.comb(len(first) + len(second), len(first))
        return Estimate(difference, None, None, seeds), min(1.0, p * looks)
    error, freedom = _standard_error(first, second)
    half, p = t_factor(freedom, looks) * error, 2 * float(stdtr(freedom, -abs(difference) / error))
    return Estimate(difference, difference - half, difference + half, seeds), min(1.0, p * looks)


def _standard_error(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Of the difference of the means, with Satterthwaite's degrees of freedom."""
    one, other = (float(sample.var(ddof=1)) / len(sample) for sample in (first, second))
    share = one / (one + other)
    return math.sqrt(one + other), 1 / (share**2 / (len(first) - 1) + (1 - share) ** 2 / (len(second) - 1))


def detectable_difference(first: np.ndarray, second: np.ndarray, tests: int) -> float | None:
    """By Welch's test at the strictest level of so many `tests`, if the spreads are as they were seen."""
    if min(len(first), len(second)) < 2 or np.ptp(first) == np.ptp(second) == 0:
        return None
    error, freedom = _standard_error(first, second)
    return float(nctdtrinc(freedom, 1 - POWER, t_factor(freedom, tests))) * error


def _wins(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of runs: 1 where the first scores higher, and a half for a tie."""
    return (np.sign(first[:, None] - second) + 1) / 2  # type: ignore[no-any-return]


def probability_of_improvement(first: Scores, second: Scores, looks: int = 1) -> Estimate:
    """That a run of the first beats one of the second, on a task drawn at random.

    There is no interval when no task's runs are mixed, because the data then shows no spread to go by.
    """
    wins = [_wins(*pair) for pair in zip(first, second, strict=True)]
    value, seeds = float(np.mean([table.mean() for table in wins])), min(min(table.shape) for table in wins)
    if seeds < 2:
        return Estimate(value, None, None, seeds)
    parts = [table.mean(axis) for table in wins for axis in (0, 1)]
    variances = np.array([part.var(ddof=1) / len(part) for part in parts]) / len(wins) ** 2
    if variances.sum() < 1e-20:
        return Estimate(value, None, None, seeds)
    freedom = variances.sum() ** 2 / (variances**2 / [len(part) - 1 for part in parts]).sum()  # Satterthwaite's
    half = t_factor(freedom, looks) * math.sqrt(variances.sum())
    return Estimate(value, max(0.0, value - half), min(1.0, value + half), seeds)


def rank_test(first: Scores, second: Scores) -> float | None:
    """Two-sided, for the probability of improvement, by shuffling the runs between the two within each task."""
    if min(map(len, (*first, *second))) < 2:
        return None
    generator, observed, shuffled = np.random.default_rng(0), 0.0, np.zeros(_PERMUTATIONS)
    for ours, theirs in zip(first, second, strict=True):
        both = np.concatenate([ours, theirs])
        ranks = (_wins(both, both).sum(1) - len(both) / 2) / (len(ours) * len(theirs))
        observed += ranks[: len(ours)].sum()
        shuffled += generator.permuted(np.tile(np.sort(ranks), (_PERMUTATIONS, 1)), axis=1)[:, : len(ours)].sum(1)
    return float((1 + (abs(shuffled) >= abs(observed) - 1e-12).sum()) / (1 + _PERMUTATIONS))


def holm(comparisons: list[Comparison]) -> list[Comparison]:
    tested = sorted((comparison.p, index) for index, comparison in enumerate(comparisons) if comparison.p is not None)
    adjusted, highest = list(comparisons), 0.0
    for rank, (p, index) in enumerate(tested):
        highest = max(highest, min(1.0, p * (len(tested) - rank)))
        adjusted[index] = dataclasses.replace(comparisons[index], adjusted_p=highest)
    return adjusted
