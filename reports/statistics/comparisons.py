"""Whether the data shows a difference between two algorithms."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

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
    adjusted_p: float | None = None  # for the number of comparisons. The interval is corrected alike
    lacks_runs: bool = False  # it then has no `p`
    detectable: float | None = None  # on a task: the true difference that these seeds show with the chance POWER
    shares_runs: bool = False  # the two have the same settings
    is_paired: bool = False  # whether a test of pairs had a part in it

    def of_the_same_runs(self) -> Self:
        effect = dataclasses.replace(self.effect, low=None, high=None)
        return dataclasses.replace(self, effect=effect, p=None, adjusted_p=None, detectable=None, shares_runs=True)

    def flipped(self) -> Self:
        """With the second first."""
        middle, effect = 0.0 if self.task is not None else 0.5, self.effect
        low, high = (None if end is None else 2 * middle - end for end in (effect.high, effect.low))
        effect = Estimate(2 * middle - effect.value, low, high, effect.seeds)
        return dataclasses.replace(self, first=self.second, second=self.first, effect=effect)

    @property
    def is_decided(self) -> bool:
        return self.adjusted_p is not None and self.adjusted_p < LEVEL

    @property
    def outcome(self) -> str:
        """For the first, in a word."""
        if self.shares_runs:
            return "the same runs"
        if not self.is_decided:
            return "unfinished" if self.lacks_runs else f"undecided at {counted(self.effect.seeds, 'seed')}"
        return "better" if self.effect.value > (0.5 if self.task is None else 0) else "worse"

    @property
    def verdict(self) -> str:
        if self.is_decided:
            return f"{self.first if self.outcome == 'better' else self.second} is better"
        return "No verdict: runs are missing" if self.lacks_runs and not self.shares_runs else self.outcome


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
    seeds: Mapping[tuple[str, str], Sequence[int]] | None = None,
) -> list[Comparison]:
    """`scores`, `lacking` and `seeds` are by task and algorithm. Two with the same seeds are also compared in pairs.

    Intervals and p-values are corrected alike, for all pairs on all tasks together, so the two cannot disagree.
    """
    compared = [(task, *pair) for task, by_name in scores.items() for pair in pairs(list(by_name), wholes)]
    tests, known = looks * len(compared), seeds or {}

    def compare(task: str, first: str, second: str) -> Comparison:
        ours, theirs = scores[task][first], scores[task][second]
        spread, ways = _spread(ours, theirs), 1
        if paired := _paired_spread(ours, theirs, known.get((task, first), ()), known.get((task, second), ())):
            # Pairing gains much where the seeds' luck is shared, and else loses half of the degrees of freedom.
            # So each test gets half of the level, and the sharper one counts.
            spread, ways = min(paired, spread or paired, key=lambda each: each.half_width(2 * tests)), 2
        effect, p = _t_test(ours, theirs, spread, ways * tests)
        low, high = (possible or {}).get(task, UNBOUNDED).widened_to(np.concatenate([ours, theirs]))
        effect = effect.within(ScoreRange(low - high, high - low))
        if (task, first) in lacking or (task, second) in lacking:
            return Comparison(task, first, second, _without_interval(effect), None, lacks_runs=True)
        plain, detectable = _t_test(ours, theirs, spread, ways)[1], spread and spread.detectable(ways * tests)
        return Comparison(task, first, second, effect, plain, p, detectable=detectable, is_paired=ways == 2)

    return [compare(*each) for each in compared]


def _paired_spread(
    first: np.ndarray, second: np.ndarray, own: Sequence[int], others: Sequence[int]
) -> "_Spread | None":
    """Seed by seed. Under one seed, two algorithms meet the same evaluation episodes, whose luck then cancels."""
    if not (len(first) == len(second) == len(own) > 1 and sorted(own) == sorted(others)):
        return None
    gaps: np.ndarray = first[np.argsort(own)] - second[np.argsort(others)]
    has_spread = np.ptp(gaps) > 1e-9 * np.abs([first, second]).max()
    return _Spread(float(gaps.std(ddof=1)) / math.sqrt(len(gaps)), len(gaps) - 1) if has_spread else None


def _without_interval(effect: Estimate) -> Estimate:
    return dataclasses.replace(effect, low=None, high=None)


def compare_across_tasks(
    scores: Mapping[str, Scores], lacking: Collection[str] = (), wholes: Mapping[str, str] | None = None, looks: int = 1
) -> list[Comparison]:
    """`scores` is by algorithm. Only ranks within a task count, so no normalisation plays a part.

    A verdict needs both the interval and a permutation test. Where only the interval would give one, it is widened.
    """
    compared = pairs(list(scores), wholes)
    tests = looks * len(compared)

    def compare(first: str, second: str) -> Comparison:
        effect = probability_of_improvement(scores[first], scores[second], tests)
        if first in lacking or second in lacking:
            return Comparison(None, first, second, _without_interval(effect), None, lacks_runs=True)
        if (p := rank_test(scores[first], scores[second])) is None:
            return Comparison(None, first, second, effect, None)
        if (spread := _spread_of_wins(scores[first], scores[second])) is not None:
            p = max(p, spread.p(effect.value - 0.5))
        if p * tests >= LEVEL and effect.low is not None and effect.high is not None:
            effect = dataclasses.replace(effect, low=min(effect.low, 0.5), high=max(effect.high, 0.5))
        return Comparison(None, first, second, effect, p, min(1.0, p * tests))

    return [compare(*pair) for pair in compared]


class _Spread(NamedTuple):
    error: float  # the standard error of a difference
    freedom: float

    def p(self, difference: float) -> float:
        return 2 * float(stdtr(self.freedom, -abs(difference) / self.error))

    def half_width(self, tests: int) -> float:
        return t_factor(self.freedom, tests) * self.error

    def detectable(self, tests: int) -> float:
        """The true difference that would be shown with the chance POWER, if the spread is as it was seen."""
        return float(nctdtrinc(self.freedom, 1 - POWER, t_factor(self.freedom, tests))) * self.error


def welch(first: np.ndarray, second: np.ndarray, looks: int = 1) -> tuple[Estimate, float | None]:
    """The interval and the p-value hold for so many looks at once."""
    return _t_test(first, second, _spread(first, second), looks)


def _t_test(first: np.ndarray, second: np.ndarray, spread: _Spread | None, tests: int) -> tuple[Estimate, float | None]:
    difference, seeds = float(first.mean() - second.mean()), min(len(first), len(second))
    if seeds < 2:
        return Estimate(difference, None, None, seeds), None
    if spread is None:  # as on a task with a ceiling: only the ranks can speak
        p = 1.0 if first[0] == second[0] else 2 / math.comb(len(first) + len(second), len(first))
        return Estimate(difference, None, None, seeds), min(1.0, p * tests)
    half = spread.half_width(tests)
    return Estimate(difference, difference - half, difference + half, seeds), min(1.0, spread.p(difference) * tests)


def _spread(first: np.ndarray, second: np.ndarray) -> _Spread | None:
    """Of the difference of two independent means, with Satterthwaite's degrees of freedom."""
    if min(len(first), len(second)) < 2 or np.ptp(first) == np.ptp(second) == 0:
        return None
    one, other = (float(sample.var(ddof=1)) / len(sample) for sample in (first, second))
    share = one / (one + other)
    return _Spread(math.sqrt(one + other), 1 / (share**2 / (len(first) - 1) + (1 - share) ** 2 / (len(second) - 1)))


def _wins(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of runs: 1 where the first scores higher, and a half for a tie."""
    return (np.sign(first[:, None] - second) + 1) / 2  # type: ignore[no-any-return]


def probability_of_improvement(first: Scores, second: Scores, looks: int = 1) -> Estimate:
    """That a run of the first beats one of the second, on a task drawn at random.

    There is no interval when no task's runs are mixed, because the data then shows no spread to go by.
    """
    wins = [_wins(*pair) for pair in zip(first, second, strict=True)]
    value, seeds = float(np.mean([table.mean() for table in wins])), min(min(table.shape) for table in wins)
    if (spread := _spread_of_wins(first, second)) is None:
        return Estimate(value, None, None, seeds)
    half = spread.half_width(looks)
    return Estimate(value, max(0.0, value - half), min(1.0, value + half), seeds)


def _spread_of_wins(first: Scores, second: Scores) -> _Spread | None:
    if min(map(len, (*first, *second))) < 2:
        return None
    parts = [_wins(*pair).mean(axis) for pair in zip(first, second, strict=True) for axis in (0, 1)]
    variances = np.array([part.var(ddof=1) / len(part) for part in parts]) / len(first) ** 2
    if variances.sum() < 1e-20:
        return None
    freedom = variances.sum() ** 2 / (variances**2 / [len(part) - 1 for part in parts]).sum()  # Satterthwaite's
    return _Spread(math.sqrt(variances.sum()), freedom)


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
