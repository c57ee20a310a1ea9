"""Sweeps in a report. Each counts as one algorithm, whose cell is chosen on some seeds and scored on the others.

The best of many cells is partly the luckiest. On seeds that played no part in choosing it, that luck is gone.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from statistics import fmean
from typing import Any, NamedTuple

from rlathlon.common.settings.dotted import as_label
from rlathlon.reports.cells import Cell
from rlathlon.tracking.design import Design, Variation


class Point(NamedTuple):
    settings: dict[str, Any]
    cell: Cell


@dataclass(frozen=True)
class Sweep:
    """Of one algorithm on one task."""

    family: str
    origin: tuple[str, str]  # its suite, and its label there
    points: list[Point]
    choosing: list[int]  # the seeds. With none, it has no headline, and its cells stand for themselves
    chosen: Point | None
    headline: Cell | None  # the chosen cell's runs on the other seeds

    @property
    def is_provisional(self) -> bool:
        """Whether runs are missing that could change the choice."""
        return any(not point.cell.scores_by_seed().keys() >= set(self.choosing) for point in self.points)

    @property
    def sentence(self) -> str:
        place = f"{self.family} on {self.points[0].cell.condition.name}"
        if self.chosen is None or self.headline is None:
            return f"{place}: the best of its {len(self.points)} cells may just be lucky. Add a seed to find out."
        settings = ", ".join(f"{key} {as_label(value)}" for key, value in self.chosen.settings.items())
        seeds = f"seed {self.choosing[0]}" if len(self.choosing) == 1 else f"the first {len(self.choosing)} seeds"
        others = "the other seed" if len(self.headline.runs) == 1 else f"the other {len(self.headline.runs)}"
        score = self.headline.score or "nothing yet"
        text = f"{place}: of {len(self.points)} cells, {seeds} chose {settings}. On {others} it scores {score}."
        return text + " That choice is provisional, because some of those runs have no score." * self.is_provisional


def choose(scores: Sequence[Mapping[int, float]], seeds: Sequence[int]) -> tuple[list[int], int]:
    """The seeds that choose, which are the first half, and the number of the cell that does best on them."""
    choosing = list(seeds[: len(seeds) // 2])
    seen = [[own[seed] for seed in choosing if seed in own] for own in scores]
    return choosing, max(range(len(scores)), key=lambda index: fmean(seen[index]) if seen[index] else -math.inf)


def _variations(cell: Cell, designs: Mapping[str, Design]) -> Iterator[tuple[str, Variation]]:
    """In each suite that has it."""
    for suite, label in cell.condition.origins[cell.algorithm].items():
        yield suite, designs[suite].algorithms.get(label) or Variation(label)


def find_sweeps(
    cells: Sequence[Cell], designs: Mapping[str, Design], name_of: Callable[[tuple[str, str]], str] = itemgetter(1)
) -> list[Sweep]:
    """`designs` is by suite. `name_of` gets a suite, and the label of a sweep in it."""
    groups: dict[tuple[str, str, str], list[Point]] = defaultdict(list)
    for cell in cells:
        for suite, variation in _variations(cell, designs):
            if variation.swept:
                groups[cell.condition.name, suite, variation.family].append(Point(variation.swept, cell))
    suites = Counter(family for _, family in {key[1:] for key in groups})
    return [
        _sweep(name_of((suite, family)) + f" ({suite})" * (suites[family] > 1), (suite, family), points)
        for (_, suite, family), points in groups.items()
        if len(points) > 1
    ]


def _sweep(name: str, origin: tuple[str, str], points: list[Point]) -> Sweep:
    seeds = [run.row.seed for run in min((point.cell.runs for point in points), key=len)]
    choosing, best = choose([point.cell.scores_by_seed() for point in points], seeds)
    cell = points[best].cell
    if not choosing or not (others := [run for run in cell.runs if run.row.seed not in choosing]):
        return Sweep(name, origin, points, [], None, None)
    headline = Cell(cell.condition, f"{name}, best of {len(points)}", others, cell.threshold)
    return Sweep(name, origin, points, choosing, points[best], headline)


def with_headlines(cells: Sequence[Cell], sweeps: Sequence[Sweep]) -> list[Cell]:
    """Each sweep's headline takes the place of its cells."""
    headlines = defaultdict(list)
    for sweep in sweeps:
        for point in sweep.points if sweep.headline else ():
            headlines[id(point.cell)].append(sweep.headline)
    return list({id(each): each for cell in cells for each in headlines.get(id(cell), [cell]) if each}.values())


def origins_of(cells: Sequence[Cell], sweeps: Sequence[Sweep]) -> dict[str, list[tuple[str, str]]]:
    """For each algorithm among these cells, which may be headlines: the suites that have it, with its label there."""
    found = {sweep.headline.algorithm: {sweep.origin: None} for sweep in sweeps if sweep.headline}
    for cell in cells:
        found.setdefault(cell.algorithm, {}).update(
            dict.fromkeys(cell.condition.origins.get(cell.algorithm, {}).items())
        )
    return {cell.algorithm: list(found[cell.algorithm]) for cell in cells}


def wholes_of(cells: Sequence[Cell], sweeps: Sequence[Sweep], designs: Mapping[str, Design]) -> dict[str, str]:
    """For each algorithm that is an ablation, the one that it is compared with. `cells` are all that there are."""
    headlines = {sweep.origin: sweep.headline.algorithm for sweep in sweeps if sweep.headline}
    names, wanted = defaultdict[tuple[str, str], set[str]](set), {}
    for cell in cells:
        for suite, variation in _variations(cell, designs):
            name = headlines.get((suite, variation.family), cell.algorithm)
            names[suite, variation.family].add(name)
            if variation.whole:
                wanted[name] = suite, variation.whole
    return {name: min(names[whole]) for name, whole in wanted.items() if len(names[whole]) == 1}


def task_sweeps(cells: Sequence[Cell], designs: Mapping[str, Design]) -> dict[str, dict[str, list[Point]]]:
    """By the task's family, and by algorithm."""
    found: dict[str, dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        row = cell.runs[0].row
        if variation := designs[row.suite].tasks.get(row.task):
            found[variation.family][cell.algorithm].append(Point(variation.swept, cell))
    return found
