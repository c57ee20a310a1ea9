"""A group-sequential test: two algorithms are compared after each batch of seeds, until one is shown to be better.

The 5% are shared equally among all looks at all comparisons. A look decides only if two tests agree at its share:
Welch's, which allows unequal spreads, and a permutation test, which is exact for scores of any shape. So among
algorithms whose scores have one distribution, the chance of any false verdict is at most 5%.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rlathlon.reports.statistics.comparisons import Comparison, welch
from rlathlon.reports.statistics.summary import LEVEL, Estimate

_SHUFFLES_AT_ONCE, _MOST_SHUFFLES, _EXPECTED_BEYOND_THE_LEVEL = 10_000, 1_000_000, 20


@dataclass(frozen=True)
class SequentialComparison(Comparison):
    """Its `effect` has the seeds at which it stopped, and an interval that leaves out 0 only if it was decided."""

    most_seeds: int = 0

    @property
    def wants_seeds(self) -> bool:
        return not (self.is_decided or self.lacks_runs or self.shares_runs) and self.effect.seeds < self.most_seeds


def in_turn(looks: Iterable[tuple[np.ndarray, np.ndarray]], tests: int) -> tuple[Estimate, float]:
    """The difference at the first look that decides, or else at the last, with a p-value for all of the `tests`.

    Each look has all scores so far, as many of the one as of the other.
    """
    least = 1.0
    for first, second in looks:
        effect, p = welch(first, second, tests)
        assert p is not None
        if p < LEVEL and (exact := permutation_p(first, second, LEVEL / tests) * tests) >= LEVEL:
            reach = abs(effect.value)  # the least that agrees with the stricter test
            effect, p = Estimate(effect.value, effect.value - reach, effect.value + reach, effect.seeds), exact
        if (least := min(least, p)) < LEVEL:
            break
    return effect, least


def permutation_p(first: np.ndarray, second: np.ndarray, level: float) -> float:
    """Two-sided, for the difference of the means. It takes enough shuffles to tell whether it is below `level`."""
    scores, seeds = np.concatenate([first, second]) - np.mean([first, second]), len(first)
    wanted = min(_MOST_SHUFFLES, math.ceil(_EXPECTED_BEYOND_THE_LEVEL / level))
    is_exact = math.comb(2 * seeds, seeds) <= wanted
    observed = abs(scores[:seeds].sum()) - 1e-9 * np.abs(scores).sum()
    # A sample of the shuffles counts the observed one too, which keeps the test's level.
    as_far, total = (0, 0) if is_exact else (1, 1)
    for chosen in [_all_choices(seeds)] if is_exact else _random_choices(seeds, wanted):
        as_far, total = as_far + int((np.abs(scores[chosen].sum(axis=1)) >= observed).sum()), total + len(chosen)
    return as_far / total


@lru_cache(4)
def _all_choices(seeds: int) -> np.ndarray:
    return np.array([*itertools.combinations(range(2 * seeds), seeds)], np.int16)


def _random_choices(seeds: int, count: int) -> Iterator[np.ndarray]:
    return (_some_choices(seeds, number) for number in range(math.ceil(count / _SHUFFLES_AT_ONCE)))


@lru_cache(32)
def _some_choices(seeds: int, number: int) -> np.ndarray:
    places = np.tile(np.arange(2 * seeds, dtype=np.int16), (_SHUFFLES_AT_ONCE, 1))
    return np.random.default_rng([seeds, number]).permuted(places, axis=1)[:, :seeds].copy()
