"""The mean over seeds, with its interval."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from rlathlon.adapters.task import UNBOUNDED, ScoreRange
from rlathlon.common.settings.quantities import number

LEVEL = 0.05
INTERVAL_METHOD = "95% Student's t interval over seeds"
DIVERGENCE_RULE = "A run that diverged counts at random play's score, or at the task's worst run's if that is lower."


@dataclass(frozen=True)
class Estimate:
    """A `value` with the ends `low` and `high` of its 95% confidence interval. One seed gives no interval."""

    value: float
    low: float | None
    high: float | None
    seeds: int

    def __str__(self) -> str:
        return number(self.value) + ("" if self.low is None else f" ({number(self.low)} to {number(self.high)})")

    def __neg__(self) -> "Estimate":
        low, high = (None if end is None else 0.0 - end for end in (self.high, self.low))
        return Estimate(0.0 - self.value, low, high, self.seeds)

    def within(self, possible: ScoreRange) -> "Estimate":
        """The true value cannot lie outside what is possible, so cutting the interval there loses no coverage."""
        if self.low is None or self.high is None:
            return self
        low, high = max(self.low, min(possible.low, self.value)), min(self.high, max(possible.high, self.value))
        return Estimate(self.value, low, high, self.seeds)


class Seeds(NamedTuple):
    counted: int
    planned: int

    @property
    def are_all_there(self) -> bool:
        return self.counted == self.planned

    def __str__(self) -> str:
        return f"{self.counted:,}" if self.are_all_there else f"{self.counted:,} of {self.planned:,}"


def t_factor(freedom: float, looks: int = 1) -> float:
    """Standard errors in half of a 95% interval. It holds at all of so many `looks` at once, by Bonferroni's bound.

    So it also holds at whichever look the seeds have stopped, for whatever reason.
    """
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - LEVEL / 2 / looks))


def mean_estimate(values: Sequence[float], possible: ScoreRange = UNBOUNDED, looks: int = 1) -> Estimate | None:
    """With Student's t interval."""
    if not len(values):
        return None
    mean, half = fmean(values), t_half_width(values, looks)
    if half is None:
        return Estimate(mean, None, None, len(values))
    return Estimate(mean, mean - half, mean + half, len(values)).within(possible.widened_to(values))


def t_half_width(scores: Sequence[float], looks: int = 1) -> float | None:
    """Half the 95% interval of the mean. One score gives none."""
    if len(scores) < 2:
        return None
    return t_factor(len(scores) - 1, looks) * stdev(scores) / math.sqrt(len(scores))


def score_of_divergence(random_scores: Iterable[float | None], scores: Iterable[float | None]) -> float | None:
    """By `DIVERGENCE_RULE`, from all of a task's runs. None if nothing is known."""
    return min((score for score in (*random_scores, *scores) if score is not None), default=None)
