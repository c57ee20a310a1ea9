"""The comparisons of a suite whose seeds come in batches. The suite asks here too whether to add another."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from rlathlon.adapters.task import ScoreRange
from rlathlon.reports.conditions import Condition, Run
from rlathlon.reports.statistics.comparisons import pairs
from rlathlon.reports.statistics.sequential import SequentialComparison, in_turn
from rlathlon.reports.statistics.summary import Estimate, score_of_divergence
from rlathlon.tracking.design import Design


def compare_in_batches(conditions: Sequence[Condition], design: Design) -> list[SequentialComparison]:
    """`conditions` are those of this suite alone."""
    wholes = {label: variation.whole for label, variation in design.algorithms.items() if variation.whole}
    compared = [(condition, *pair) for condition in conditions for pair in pairs(list(condition.runs), wholes)]
    return [_compare(*each, design, len(compared) * len(design.looks)) for each in compared]


def _compare(condition: Condition, first: str, second: str, design: Design, tests: int) -> SequentialComparison:
    sides = condition.runs[first], condition.runs[second]
    begun = [seeds for seeds in design.looks if seeds <= min(map(len, sides))]
    looks = list(_looks(condition, sides, begun, design.metric))
    effect, p = in_turn(looks, tests) if looks else (Estimate(0.0, None, None, 0), None)
    if looks:
        low, high = condition.score_range.widened_to(np.concatenate(looks[-1]))
        effect = effect.within(ScoreRange(low - high, high - low))
    found = SequentialComparison(
        condition.name, first, second, effect, p, p,
        most_seeds=design.looks[-1], shares_runs=sides[0][0].row.setup == sides[1][0].row.setup,
    )  # fmt: skip
    if found.is_decided or (begun and len(looks) == len(begun)):
        return found
    return dataclasses.replace(found, p=None, adjusted_p=None, lacks_runs=True)


def _looks(
    condition: Condition, sides: tuple[list[Run], list[Run]], sizes: Sequence[int], metric: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The scores at each, until one is missing."""
    for seeds in sizes:
        # What a divergence counts as must not depend on later batches, or those could undo a verdict.
        rows = [run.row for runs in condition.runs.values() for run in runs[:seeds]]
        random_scores = [
            condition.reference.random if condition.reference else None,
            *(row.random_score for row in rows),
        ]
        floor = score_of_divergence(random_scores, (row.score for row in rows))
        first, second = ([_score(run, metric, floor) for run in runs[:seeds]] for runs in sides)
        if None in first + second:
            return
        yield np.array(first, float), np.array(second, float)


def _score(run: Run, metric: str, floor: float | None) -> float | None:
    row = run.row
    if (final := floor if row.diverged else row.score) is None or metric == "final":
        return final
    if row.diverged:
        return run.curve.height_with_divergence(final, row.steps, row.budget)
    return run.curve.mean_height(row.budget) if run.curve.reaches(row.budget) else None
