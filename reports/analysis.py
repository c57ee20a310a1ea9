"""All the numbers of a report."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from rlathlon.adapters.families.atari_scores import ATARI5_WEIGHTS
from rlathlon.adapters.task import Reference, ScoreRange
from rlathlon.common.errors import InputError, suggest
from rlathlon.reports.batches import compare_in_batches
from rlathlon.reports.cells import Cell, Threshold
from rlathlon.reports.choosing import Choice
from rlathlon.reports.conditions import Condition
from rlathlon.reports.gathering import gather
from rlathlon.reports.searches import find_searches
from rlathlon.reports.statistics.aggregates import AGGREGATES, Scores, bootstrapped
from rlathlon.reports.statistics.comparisons import (
    MOST_IN_ALL_PAIRS,
    Comparison,
    compare_across_tasks,
    compare_on_tasks,
)
from rlathlon.reports.statistics.scales import Scale, atari5, fallback_scale, published_scale
from rlathlon.reports.statistics.summary import DIVERGENCE_RULE, Estimate, Seeds
from rlathlon.reports.sweeps import find_sweeps, origins_of, wholes_of, with_headlines
from rlathlon.tracking.design import Design, Presentation
from rlathlon.tracking.store import Store

_FALLBACK_THRESHOLD = 0.9
Item = TypeVar("Item")
_NO_END = 1e100  # for infinity, which a weight of 0 would turn into NaN


class Analysis:
    def __init__(
        self,
        store: Store,
        names: Sequence[str],
        thresholds: Mapping[str, float] | None = None,
        given: Presentation | None = None,
    ) -> None:
        """`given` takes the place of what the suites say under `report`."""
        self.names = list(dict.fromkeys(names))
        rows = [row for name in self.names for row in store.rows_of(name)]
        self.all_conditions, self.notes = gather(store, rows)  # with those that are not shown, under their labels
        self.designs = {name: store.design(name) for name in self.names}
        self.choice = Choice(self.designs, given)
        self.conditions = self.choice.apply(self.all_conditions)
        self.notes += self.choice.notes
        # Between two suites, only final scores are sure to mean the same.
        self.design = self.designs[self.names[0]] if len(self.names) == 1 else Design()
        self.looks = max((condition.looks for condition in self.conditions), default=1)
        self.scales = {condition.name: _scale(condition) for condition in self.conditions if condition.scores()}
        self.thresholds = self._thresholds(thresholds or {})
        self.every_cell = [
            Cell(condition, name, runs, self.thresholds.get(condition.name))
            for condition in self.conditions
            for name, runs in condition.runs.items()
        ]
        self.notes[:0] = _notes_on_missing_scores(self.every_cell)
        self.sweeps = find_sweeps(self.every_cell, self.designs, self.choice.name_of_sweep)
        self.guests = [
            Cell(guest, name, runs, self.thresholds.get(condition.name))
            for condition in self.conditions
            for guest in condition.guests
            for name, runs in guest.runs.items()
        ]
        self.cells = with_headlines(self.every_cell, self.sweeps)
        self.wholes = wholes_of(self.every_cell, self.sweeps, self.designs)
        self.algorithms = list(dict.fromkeys(cell.algorithm for cell in self.cells))
        self.origins = origins_of([*self.cells, *self.guests], self.sweeps)
        self.searches = find_searches(
            store, self.designs, {own: name for name, each in self.origins.items() for own in each}
        )
        self.baseline = next(
            (name for name in self.algorithms if any(map(self.choice.is_baseline, self.origins[name]))), None
        )
        self.scores = self._by_task(Cell.scores)
        if len(self.algorithms) - len(self.wholes) > MOST_IN_ALL_PAIRS:
            first = self.baseline if self.baseline and not self.design.looks else "the first"
            self.notes.append(f"With over {MOST_IN_ALL_PAIRS} algorithms, each is compared only with {first}.")
        compared = self._algorithms_across_tasks()
        self.common = self._common_conditions(compared)
        # By algorithm, with one array for each common condition.
        self.normalised = {
            name: [
                self.scales[cell.condition.name](np.array(cell.scores(), float)) for cell in self._common_cells(name)
            ]
            for name in compared
            if self.common
        }

    def cells_on(self, task: str) -> list[Cell]:
        """With the imported ones that are shown beside them."""
        return [cell for cell in (*self.cells, *self.guests) if cell.condition.name == task]

    def _by_task(self, scores_of: Callable[[Cell], list[float]]) -> dict[str, dict[str, np.ndarray]]:
        """And by algorithm, of those that have any."""
        found: dict[str, dict[str, np.ndarray]] = {condition.name: {} for condition in self.conditions}
        for cell in self.cells:
            if scores := scores_of(cell):
                found[cell.condition.name][cell.algorithm] = np.array(scores, float)
        return found

    @cached_property
    def aggregates(self) -> dict[str, dict[str, Estimate]]:
        """By algorithm and statistic."""
        references = dict(enumerate(condition.reference for condition in self.common))
        weights = {index: each.atari5_weight for index, each in references.items() if each and each.atari5_weight}
        has_atari5 = sorted(weights.values()) == sorted(ATARI5_WEIGHTS.values())
        return {
            name: {key: self._possible(statistic, tasks) for key, statistic in AGGREGATES.items()}
            | (
                {
                    "atari5": bootstrapped(
                        partial(atari5, [*weights.values()]), [tasks[i] for i in weights], looks=self.looks
                    )
                }
                if has_atari5
                else {}
            )
            for name, tasks in self.normalised.items()
        }

    def runs_across_tasks(self, algorithm: str) -> Seeds:
        return Seeds(*map(sum, zip(*(cell.seeds for cell in self._common_cells(algorithm)), strict=True)))

    def diverged_across_tasks(self, algorithm: str) -> int:
        return sum(cell.diverged for cell in self._common_cells(algorithm))

    def _common_cells(self, algorithm: str) -> list[Cell]:
        """With seeds in batches, only as many as all have: how many more a cell got depends on its scores."""
        common = {condition.name for condition in self.common}
        cells = [cell for cell in self.cells if cell.condition.name in common]
        seeds = min(len(cell.counted) or len(cell.runs) for cell in cells) if self.looks > 1 else None
        own = (cell for cell in cells if cell.algorithm == algorithm)
        return [cell if seeds is None else replace(cell, runs=cell.counted[:seeds]) for cell in own]

    def _possible(self, statistic: Callable[[Scores], np.ndarray], tasks: Scores) -> Estimate:
        """Its interval ends where every run would have its task's lowest or highest score."""
        seen = {c.name: np.concatenate([*self.scores[c.name].values()]) for c in self.common}
        ends = [[self.scales[c.name](end) for end in c.score_range.widened_to(seen[c.name])] for c in self.common]
        extremes = (
            float(statistic([np.full(len(task), end) for task, end in zip(tasks, side, strict=True)]))
            for side in np.clip(ends, -_NO_END, _NO_END).T
        )
        return bootstrapped(statistic, tasks, looks=self.looks).within(ScoreRange(*sorted(extremes)))

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """A cell that lacks a seed gets no verdict: the seeds that are missing may be the bad ones."""
        partial_cells = {(cell.condition.name, cell.algorithm) for cell in self.cells if not cell.seeds.are_all_there}
        provisional = (sweep.headline for sweep in self.sweeps if sweep.is_provisional)
        partial_cells |= {(cell.condition.name, cell.algorithm) for cell in provisional if cell}
        lacking, is_by_area = {name for _, name in partial_cells}, self.design.metric == "auc"
        ranked = (
            {name: [np.array(cell.areas(), float) for cell in self._common_cells(name)] for name in self.normalised}
            if is_by_area
            else self.normalised
        )
        found = (
            compare_across_tasks(self._baseline_first(ranked), lacking, self.wholes, self.looks)
            if len(self.common) > 1
            else []
        )
        if self.design.looks:
            found += self._as_shown(compare_in_batches(self.all_conditions, self.design))
        else:
            scores = self._by_task(Cell.areas) if is_by_area else self.scores
            scores = {task: self._baseline_first(by_name) for task, by_name in scores.items()}
            possible = {condition.name: condition.score_range for condition in self.conditions}
            # Beside another suite, each side may have stopped at any of its looks.
            found += compare_on_tasks(scores, partial_cells, possible, self.wholes, self.looks**2, self._seeds())
        runs = {(cell.condition.name, cell.algorithm): {run.row.id for run in cell.runs} for cell in self.cells}

        def shares_runs(each: Comparison) -> bool:
            tasks = [condition.name for condition in self.common] if each.task is None else [each.task]
            return all(runs[task, each.first] == runs[task, each.second] for task in tasks)

        found = [each.flipped() if each.first == self.baseline else each for each in found]
        return [each.of_the_same_runs() if shares_runs(each) else each for each in found]

    def _seeds(self) -> dict[tuple[str, str], list[int]]:
        """Of the scores, by task and algorithm. Another tool's seed has nothing in common with its namesakes."""
        own = (cell for cell in self.cells if not cell.condition.is_imported)
        return {(cell.condition.name, cell.algorithm): [run.row.seed for run in cell.counted] for cell in own}

    def _baseline_first(self, by_algorithm: Mapping[str, Item]) -> dict[str, Item]:
        return dict(sorted(by_algorithm.items(), key=lambda item: item[0] != self.baseline))

    def _as_shown(self, comparisons: Iterable[Comparison]) -> Iterator[Comparison]:
        """Seeds in batches were stopped by the comparisons of all, so what is shown must not change those."""
        tasks, names = self.choice.names["tasks"], self.choice.names["algorithms"]
        for each in comparisons:
            if each.task in tasks and each.first in names and each.second in names:
                yield replace(each, task=tasks[each.task], first=names[each.first], second=names[each.second])

    def _algorithms_across_tasks(self) -> list[str]:
        """All that have a score. If no task was meant for them all, such as DQN and SAC, those meant for every task."""
        comparable = self._comparable_conditions()
        scored = [name for name in self.algorithms if any(name in self.scores[each.name] for each in comparable)]
        meant = [{cell.algorithm for cell in self.cells if cell.condition is each} for each in comparable]
        everywhere = [name for name in scored if all(name in names for names in meant)]
        if not everywhere or any(names >= set(scored) for names in meant):
            return scored
        others = ", ".join(name for name in scored if name not in everywhere)
        self.notes.append(f"These are left out across tasks, because they were not run on every one: {others}.")
        return everywhere

    def _comparable_conditions(self) -> list[Condition]:
        """Imported results are aggregated only among themselves."""
        return [each for each in self.conditions if not each.is_imported] or self.conditions

    def _common_conditions(self, scored: Sequence[str]) -> list[Condition]:
        """Those on which each of these algorithms has a score. A task counts once."""
        common: dict[str, Condition] = {}
        for condition in self._comparable_conditions():
            if missing := [name for name in scored if name not in self.scores[condition.name]]:
                listed = ", ".join(missing[:5])
                self.notes.append(f"{condition.name} is left out across tasks: it has no score for {listed}.")
            elif scored and (first := common.setdefault(condition.game, condition)) is not condition:
                self.notes.append(
                    f"{condition.name} is left out across tasks, because it is already included as {first.name}."
                )
        return list(common.values())

    def _thresholds(self, given: Mapping[str, float]) -> dict[str, Threshold]:
        labels = {condition.label.lower(): condition.label for condition in self.all_conditions}
        for label in given:
            if label.lower() not in labels:
                raise InputError(f"threshold: no task here is called '{label}'. {suggest(label, labels.values())}")
        own, found = {label.lower(): score for label, score in given.items()}, {}
        for condition in self.conditions:
            reference, scale = condition.reference or Reference(""), self.scales.get(condition.name)
            fallback = scale.zero + _FALLBACK_THRESHOLD * (scale.one - scale.zero) if scale else None
            candidates = [
                (own.get(condition.label.lower()), "as given"),
                (reference.solved, "the solved threshold"),
                (reference.human, "a human's score"),
                (fallback, "fallback: 0.9 when normalised"),
            ]
            for score, source in reversed(candidates):
                if score is not None:
                    found[condition.name] = Threshold(score, source)
        return found


def _notes_on_missing_scores(cells: Sequence[Cell]) -> list[str]:
    notes = []
    if diverged := [f"{cell.diverged} of {cell.algorithm} on {cell.condition.name}" for cell in cells if cell.diverged]:
        listed = ", ".join(diverged[:10]) + (", and more" if diverged[10:] else "")
        notes.append(f"Some runs diverged: {listed}. {DIVERGENCE_RULE}")
    missing = (run for cell in cells for run in cell.runs if cell.condition.score_of(run) is None)
    if listed := ", ".join(f"{count} {state}" for state, count in Counter(run.row.state for run in missing).items()):
        notes.append(
            f"Some runs have no score and are not counted: {listed}. Where one is missing, there is no verdict."
        )
    return notes


def _scale(condition: Condition) -> Scale:
    runs = [run for runs in condition.runs.values() for run in runs if run.row.state == "done"]
    untrained = [run.curve.scores[0] for run in runs if len(run.curve.steps)]
    finals = condition.scores()
    return published_scale(condition.reference) or fallback_scale(condition.reference, untrained, finals)
