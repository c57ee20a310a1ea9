"""All figures of a report, by the names of their files."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rlathlon.common.errors import suggest
from rlathlon.reports import variants
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.figures import scores, sweeps
from rlathlon.reports.figures.curves import CurveFigures
from rlathlon.reports.figures.drawing import Drawn
from rlathlon.reports.figures.styles import MOST_SERIES, styles_of
from rlathlon.reports.figures.variants import gap_figure, grid_figure
from rlathlon.reports.sweeps import task_sweeps

Some = Iterator[tuple[str, Drawn | None]]


class Placed(NamedTuple):
    name: str
    drawn: Drawn
    section: str  # of the page. "paper" is for those that only have files
    task: str | None = None  # or the family of a swept task


class Collection:
    """Each figure is drawn as it is asked for, so that they need not all be in memory."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self.styles = analysis, styles_of(analysis)
        self._curves = CurveFigures(analysis, self.styles)
        self.notes: list[str] = []  # complete once all have been drawn
        if len(analysis.origins) > MOST_SERIES:
            self.notes.append(
                f"The figures show the {MOST_SERIES} algorithms with the highest IQM. The tables have all."
            )

    def __iter__(self) -> Iterator[Placed]:
        analysis = self._analysis
        parts: list[tuple[str, str | None, Some]] = [
            ("paper", None, self._for_a_paper()),
            ("across", None, self._across_tasks()),
            ("tuning", None, iter([("tuning", sweeps.search_progress(analysis.searches, self.styles))])),
            ("metrics", None, self._metrics()),
        ]
        for number, (family, series) in enumerate(task_sweeps(analysis.cells, analysis.designs).items(), 1):
            parts.append(("options", family, self._responses(f"options-{number}-{_readable(family)}", family, series)))
        for number, task in enumerate((condition.name for condition in analysis.conditions), 1):
            name = f"{number}-{_readable(task)}"
            parts += [("curves", task, self._learning(name, task)), ("more", task, self._more_on(name, task))]
        for section, subject, figures in parts:
            yield from (Placed(name, drawn, section, subject) for name, drawn in figures if drawn)

    def _for_a_paper(self) -> Some:
        yield "curves-page", self._curves.for_a_page()
        yield "curves-column", self._curves.for_a_column()
        for number, metric in enumerate(self._analysis.choice.metrics, 1):
            yield f"metric-{number}-{_readable(metric)}-page", self._curves.for_a_page(metric)

    def _across_tasks(self) -> Some:
        if self._analysis.normalised and len(self._analysis.common) > 1:
            yield "aggregates", scores.aggregates(self._analysis, self.styles)
            yield "profiles", scores.profiles(self._analysis, self.styles)
            yield "improvement", scores.improvement(self._analysis, self.styles)

    def _metrics(self) -> Some:
        yield "cpu-time", self._curves.for_a_screen("eval/score", "cpu_seconds")
        for number, metric in enumerate(self._analysis.choice.metrics, 1):
            if (drawn := self._curves.for_a_screen(metric)) is None:
                records = (each for cell in self._analysis.cells for each in cell.runs[0].folder.journal.records())
                known = sorted({key for record in records for key in record.metrics})
                self.notes.append(f"No run has logged '{metric}', so it is not drawn. {suggest(metric, known)}".strip())
            yield f"metric-{number}-{_readable(metric)}", drawn

    def _learning(self, name: str, task: str) -> Some:
        yield f"curves-{name}", self._curves.of_task(task)

    def _more_on(self, name: str, task: str) -> Some:
        analysis = self._analysis
        cells = [cell for cell in analysis.cells if cell.condition.name == task]
        own = (each for each in analysis.comparisons if each.task == task and each.effect.seeds)
        either = (turned for each in own for turned in (each, each.flipped()))
        ablated = [each for each in either if analysis.wholes.get(each.first) == each.second]
        score = "final score" if analysis.design.metric == "final" else "AUC"
        yield f"ablations-{name}", sweeps.ablations(ablated, self.styles, score)
        series = {each.family: each.points for each in analysis.sweeps if each.points[0].cell.condition.name == task}
        yield from self._responses(f"sweep-{name}", task, series)
        yield f"gap-{name}", gap_figure(self.styles, cells)
        for index, grid in enumerate(variants.grids(cells), 1):
            yield f"robustness-{name}-{index}", grid_figure(self.styles, cells, grid)

    def _responses(self, name: str, title: str, series: sweeps.Series) -> Some:
        """The curves and the heat map, for each set of keys that some of the series share."""
        chosen, styles = [sweep.chosen for sweep in self._analysis.sweeps if sweep.chosen], dict(self.styles)
        for sweep in self._analysis.sweeps:
            if style := styles.get((sweep.headline or sweep.points[0].cell).algorithm):
                styles[sweep.family] = style
        for index, keys in enumerate(dict.fromkeys(tuple(points[0].settings) for points in series.values()), 1):
            alike = {label: points for label, points in series.items() if tuple(points[0].settings) == keys}
            alike = dict(list(alike.items())[:MOST_SERIES])
            yield f"{name}-{index}", sweeps.against_settings(title, alike, styles)
            yield f"{name}-{index}-map", sweeps.heat_maps(title, alike, chosen)


def _readable(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", name)[:60].strip("-")
