"""Writes a report: one page, with its figures and tables beside it."""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from rlathlon.common.files import read_json
from rlathlon.reports import tables, variants
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.cells import Cell
from rlathlon.reports.figures import sweeps
from rlathlon.reports.figures.drawing import MOST_SERIES, rendered
from rlathlon.reports.figures.scores import Figures
from rlathlon.reports.figures.variants import gap_figure, grid_figure
from rlathlon.reports.output import write_files
from rlathlon.reports.statistics.aggregates import AGGREGATE_METHOD
from rlathlon.reports.statistics.comparisons import IMPROVEMENT_METHOD
from rlathlon.reports.statistics.curves import mean_curve
from rlathlon.reports.statistics.summary import INTERVAL_METHOD
from rlathlon.reports.sweeps import task_sweeps
from rlathlon.reports.table_formats import shown
from rlathlon.tracking.mlflow.summaries import SeedSummary
from rlathlon.tracking.store import Store


def write_report(
    store: Store, names: Sequence[str], out: Path, thresholds: Mapping[str, float] | None = None, stamp: str = ""
) -> Path:
    """Returns the page. Raises InputError rather than replace a file of the user's. `stamp` is for `is_intact`."""
    analysis = Analysis(store, names, thresholds)
    scores = {run.row.id: run.row.score for cell in analysis.every_cell for run in cell.runs}
    headlines = (
        replace(each, runs=[]) for each in _summaries([sweep.headline for sweep in analysis.sweeps if sweep.headline])
    )
    index = {
        "summaries": [asdict(summary) for summary in (*_summaries(analysis.every_cell), *headlines)],
        "scores": scores,
        "stamp": stamp,
    }
    write_files(out, _Files(analysis).all(), index, is_ours=out == store.report_folder(names[0]))
    return out / "index.html"


class _Files:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._figures = analysis, Figures(analysis)
        self._files: dict[str, bytes] = {}

    def all(self) -> dict[str, bytes]:
        analysis, figures = self._analysis, self._figures
        whole = [make(analysis) for make in tables.ALL]
        self._files["results.csv"] = tables.runs_table(analysis).csv()
        for table in (table for table in whole if table.rows):
            formats = {"csv": table.csv(), "md": table.markdown(), "tex": table.latex()}
            self._files |= {f"tables/{table.name}.{suffix}": content for suffix, content in formats.items()}
        across = {"aggregates": figures.aggregates, "profiles": figures.profiles, "improvement": figures.improvement}
        runs = [run.row for cell in analysis.every_cell for run in cell.runs]
        crowded = [f"The figures show the {MOST_SERIES} algorithms with the highest IQM. The tables have all."]
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        environment.filters["shown"] = shown
        page = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8")).render(
            title=", ".join(analysis.names),
            overview=f"Tasks: {len(analysis.conditions)}. Algorithms: {len(analysis.algorithms)}. "
            f"Runs done: {sum(row.state == 'done' for row in runs):,} of {len(runs):,}.",
            notes=analysis.notes + (crowded if len(analysis.algorithms) > MOST_SERIES else []) + self._fallback_note(),
            tables={table.name: table for table in whole},
            figures={name: self._add(name, draw() if analysis.normalised else None) for name, draw in across.items()},
            progress=self._add("tuning", sweeps.search_progress(analysis.searches, figures.styles)),
            task_sweeps=[
                {"name": family, "figures": self._responses(f"options-{number}-{_readable(family)}", family, series)}
                for number, (family, series) in enumerate(task_sweeps(analysis.cells, analysis.designs).items(), 1)
            ],
            tasks=list(self._tasks()),
            machines=_machines(analysis),
            interval_method=INTERVAL_METHOD,
            aggregate_method=AGGREGATE_METHOD,
            improvement_method=IMPROVEMENT_METHOD,
        )
        return self._files | {"index.html": page.encode()}

    def _fallback_note(self) -> list[str]:
        names = [c.name for c in self._analysis.common if self._analysis.scales[c.name].source.startswith("FALLBACK")]
        note = f"With no reference scores, these are normalised by a fallback (see Methods): {', '.join(names)}."
        return [note] if names else []

    def _tasks(self) -> Iterator[dict[str, Any]]:
        analysis = self._analysis
        for number, condition in enumerate(analysis.conditions, 1):
            cells = [cell for cell in analysis.cells if cell.condition is condition]
            readable, own = (
                _readable(condition.name),
                [each for each in analysis.sweeps if each.points[0].cell.condition is condition],
            )
            series = {sweep.family: sweep.points for sweep in own}
            ablated = [
                each
                for each in analysis.comparisons
                if each.task == condition.name and analysis.wholes.get(each.first) == each.second and each.effect.seeds
            ]
            score = "final score" if analysis.design.metric == "final" else "AUC"
            yield {
                "name": condition.name,
                "facts": condition.facts,
                "threshold": analysis.thresholds.get(condition.name),
                "figure": self._add(f"curves-{number}-{readable}", self._figures.learning_curves(cells)),
                "scores": tables.scores_table(cells),
                "outcomes": variants.outcomes_table(cells),
                "transfer": variants.transfer_table(cells),
                "gap": self._add(f"gap-{number}-{readable}", gap_figure(self._figures, cells)),
                "grids": [
                    self._add(f"robustness-{number}-{readable}-{index}", grid_figure(self._figures, cells, grid))
                    for index, grid in enumerate(variants.grids(cells), 1)
                ],
                "headlines": [sweep.sentence for sweep in own],
                "responses": self._responses(f"sweep-{number}-{readable}", condition.name, series),
                "cells": tables.sweeps_table(analysis, condition.name),
                "ablations": self._add(
                    f"ablations-{number}-{readable}", sweeps.ablations(ablated, self._figures.styles, score)
                ),
                "differences": tables.differences_table(analysis, condition.name),
            }

    def _responses(self, name: str, title: str, series: sweeps.Series) -> list[tuple[str | None, str | None]]:
        """The curves and the heat map, for each set of keys that some of the series share."""
        chosen, found = [sweep.chosen for sweep in self._analysis.sweeps if sweep.chosen], []
        styles = dict(self._figures.styles)
        for sweep in self._analysis.sweeps:
            if style := styles.get((sweep.headline or sweep.points[0].cell).algorithm):
                styles[sweep.family] = style
        for index, keys in enumerate(dict.fromkeys(tuple(points[0].settings) for points in series.values()), 1):
            alike = {label: points for label, points in series.items() if tuple(points[0].settings) == keys}
            alike = dict(list(alike.items())[:MOST_SERIES])
            curves = self._add(f"{name}-{index}", sweeps.against_settings(title, alike, styles))
            found.append((curves, self._add(f"{name}-{index}-map", sweeps.heat_maps(title, alike, chosen))))
        return found

    def _add(self, name: str, figure: Figure | None) -> str | None:
        """The PNG, for the page."""
        if figure is None:
            return None
        self._files |= {f"figures/{name}.{kind}": rendered(figure, kind) for kind in ("png", "pdf")}
        return base64.b64encode(self._files[f"figures/{name}.png"]).decode()


def _readable(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", name)[:60].strip("-")


def _machines(analysis: Analysis) -> list[str]:
    found: Counter[str] = Counter()
    for run in (run for cell in analysis.every_cell for run in cell.done):
        if origin := read_json(run.folder.provenance):
            versions = ", ".join(f"{name} {version}" for name, version in origin["versions"].items())
            found[f"on {origin['processor']}, with {versions}"] += 1
    return [f"{count:,} of the runs began {text}." for text, count in found.items()]


def _summaries(cells: Sequence[Cell]) -> Iterator[SeedSummary]:
    for cell in cells:
        if cell.score is None or not cell.curves:
            continue
        curve, final = mean_curve(cell.curves, looks=cell.condition.looks), cell.score
        lines = {"mean/score": curve.mean}
        if (band := curve.band(cell.condition.score_range)) is not None:
            lines["mean/score_low"], lines["mean/score_high"] = band
        finals = {"mean/final": final.value, "mean/final_low": final.low, "mean/final_high": final.high}
        finals |= {"mean/diverged": cell.diverged or None, "mean/missing": len(cell.runs) - len(cell.counted) or None}
        yield SeedSummary(
            task=cell.condition.name,
            algorithm=cell.algorithm,
            runs=[run.row.id for run in cell.runs],
            steps=curve.x.round().astype(int).tolist(),
            curves={key: line.tolist() for key, line in lines.items()},
            results={key: value for key, value in (finals | {"mean/seeds": final.seeds}).items() if value is not None},
            interval=INTERVAL_METHOD,
        )
