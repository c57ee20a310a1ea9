"""All the numbers of a report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rlathlon.adapters.atari_scores import ATARI5_WEIGHTS
from rlathlon.adapters.task import Reference
from rlathlon.common.errors import InputError, suggest
from rlathlon.common.quantities import number
from rlathlon.reports.comparisons import MOST_IN_ALL_PAIRS, Comparison, compare_across_tasks, compare_on_tasks
from rlathlon.reports.curves import Curve
from rlathlon.reports.gathering import Condition, Run, gather
from rlathlon.reports.scales import Scale, atari5, fallback_scale, published_scale
from rlathlon.reports.statistics import AGGREGATES, bootstrapped
from rlathlon.reports.summary import Estimate, mean_estimate
from rlathlon.tracking.store import Store

_FALLBACK_THRESHOLD = 0.9


@dataclass(frozen=True)
class Threshold:
    score: float
    source: str

    def __str__(self) -> str:
        return f"{number(self.score)} ({self.source})"


@dataclass(frozen=True)
class Cell:
    """An algorithm's runs under one condition. Every figure is of those that are done."""

    condition: Condition
    algorithm: str
    runs: list[Run]
    threshold: Threshold | None

    @cached_property
    def done(self) -> list[Run]:
        return [run for run in self.runs if run.row.state == "done"]

    @property
    def not_counted(self) -> str:
        states = Counter(run.row.state for run in self.runs if run.row.state != "done")
        return ", ".join(f"{count} {state}" for state, count in states.items())

    @cached_property
    def score(self) -> Estimate | None:
        return mean_estimate([run.row.score for run in self.done if run.row.score is not None])

    @cached_property
    def area(self) -> Estimate | None:
        return mean_estimate([area for run in self.done if (area := area_of(run)) is not None])

    def steps_to_threshold(self, run: Run) -> int | None:
        return None if self.threshold is None else run.curve.steps_to(self.threshold.score)

    @cached_property
    def reaching(self) -> tuple[int, float | None]:
        """How many seeds got to the threshold, and the median over all seeds of when. None if that is never."""
        steps = [self.steps_to_threshold(run) for run in self.done]
        median = float(np.median([np.inf if step is None else step for step in steps or [None]]))
        return sum(step is not None for step in steps), None if median == np.inf else median

    @property
    def curves(self) -> list[Curve]:
        """Those that the mean is drawn from: of the finished runs, or as long as there are none, of those under way."""
        runs = self.done or [run for run in self.runs if run.row.state != "failed"]
        return [run.curve for run in runs if len(run.curve.steps) > 1]


def area_of(run: Run) -> float | None:
    return (
        run.curve.mean_height(run.row.budget) if run.row.state == "done" and run.curve.reaches(run.row.budget) else None
    )


class Analysis:
    def __init__(self, store: Store, names: Sequence[str], thresholds: Mapping[str, float] | None = None) -> None:
        self.names = list(dict.fromkeys(names))
        rows = [row for name in self.names for row in store.rows_of(name)]
        self.conditions, self.notes = gather(store, rows)
        self.algorithms = list(dict.fromkeys(name for condition in self.conditions for name in condition.runs))
        self.scores = {condition.name: condition.scores() for condition in self.conditions}
        self.scales = {c.name: _scale(c) for c in self.conditions if self.scores[c.name]}
        self.thresholds = self._thresholds(thresholds or {})
        self.cells = [
            Cell(condition, name, runs, self.thresholds.get(condition.name))
            for condition in self.conditions
            for name, runs in condition.runs.items()
        ]
        if states := Counter(run.row.state for cell in self.cells for run in cell.runs if run.row.state != "done"):
            listed = ", ".join(f"{count} {state}" for state, count in states.items())
            bias = " Leaving out failed runs flatters an algorithm." * ("failed" in states)
            self.notes.insert(0, f"Some runs have no score and are not counted: {listed}.{bias}")
        if len(self.algorithms) > MOST_IN_ALL_PAIRS:
            self.notes.append(f"With over {MOST_IN_ALL_PAIRS} algorithms, each is compared only with the first.")
        compared = self._algorithms_across_tasks()
        self.common = self._common_conditions(compared)
        # By algorithm, with one array for each common condition.
        self.normalised = {
            name: [self.scales[condition.name](self.scores[condition.name][name]) for condition in self.common]
            for name in compared
            if self.common
        }

    @cached_property
    def aggregates(self) -> dict[str, dict[str, Estimate]]:
        """By algorithm and statistic."""
        weights = {
            index: c.reference.atari5_weight
            for index, c in enumerate(self.common)
            if c.reference and c.reference.atari5_weight
        }
        has_atari5 = sorted(weights.values()) == sorted(ATARI5_WEIGHTS.values())
        return {
            name: {key: bootstrapped(statistic, tasks) for key, statistic in AGGREGATES.items()}
            | (
                {"atari5": bootstrapped(partial(atari5, [*weights.values()]), [tasks[i] for i in weights])}
                if has_atari5
                else {}
            )
            for name, tasks in self.normalised.items()
        }

    @cached_property
    def comparisons(self) -> list[Comparison]:
        across = compare_across_tasks(self.normalised) if len(self.common) > 1 else []
        return across + compare_on_tasks(self.scores)

    def _algorithms_across_tasks(self) -> list[str]:
        """All that have a score. If no task was meant for them all, such as DQN and SAC, those meant for every task."""
        scored = [name for name in self.algorithms if any(name in by_name for by_name in self.scores.values())]
        everywhere = [name for name in scored if all(name in condition.runs for condition in self.conditions)]
        if not everywhere or any(condition.runs.keys() >= set(scored) for condition in self.conditions):
            return scored
        others = ", ".join(name for name in scored if name not in everywhere)
        self.notes.append(f"These are left out across tasks, because they were not run on every one: {others}.")
        return everywhere

    def _common_conditions(self, scored: Sequence[str]) -> list[Condition]:
        """Those on which each of these algorithms has a score. A task counts once."""
        common: dict[str, Condition] = {}
        for condition in self.conditions:
            if missing := [name for name in scored if name not in self.scores[condition.name]]:
                self.notes.append(
                    f"{condition.name} is left out across tasks: it has no score for {', '.join(missing[:5])}."
                )
            elif scored and (first := common.setdefault(condition.game, condition)) is not condition:
                self.notes.append(f"{condition.name} is left out across tasks, which have it already as {first.name}.")
        return list(common.values())

    def _thresholds(self, given: Mapping[str, float]) -> dict[str, Threshold]:
        labels = {condition.label.lower(): condition.label for condition in self.conditions}
        for label in given:
            if label.lower() not in labels:
                raise InputError(f"threshold: no task here is called '{label}'. {suggest(label, labels.values())}")
        own, found = {label.lower(): score for label, score in given.items()}, {}
        for condition in self.conditions:
            reference, scale = condition.reference or Reference(""), self.scales.get(condition.name)
            candidates = [
                (own.get(condition.label.lower()), "as given"),
                (reference.solved, "the solved threshold"),
                (reference.human, "a human's score"),
                (
                    scale.zero + _FALLBACK_THRESHOLD * (scale.one - scale.zero) if scale else None,
                    "fallback: 0.9 when normalised",
                ),
            ]
            for score, source in reversed(candidates):
                if score is not None:
                    found[condition.name] = Threshold(score, source)
        return found


def _scale(condition: Condition) -> Scale:
    runs = [run for runs in condition.runs.values() for run in runs if run.row.state == "done"]
    untrained = [run.curve.scores[0] for run in runs if len(run.curve.steps)]
    finals = np.concatenate([*condition.scores().values()]).tolist()
    return published_scale(condition.reference) or fallback_scale(condition.reference, untrained, finals)
