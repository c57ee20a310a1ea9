"""Writes a report: one page, with its figures and tables beside it."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from rlathlon.common.files import read_json
from rlathlon.reports import latex, tables, variants
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.answer import answer, answer_on, clear_winner
from rlathlon.reports.figures.collection import Collection
from rlathlon.reports.figures.drawing import NARROW, rendered
from rlathlon.reports.output import write_files
from rlathlon.reports.summaries import summaries
from rlathlon.reports.table_formats import Table, shown
from rlathlon.tracking.design import Presentation
from rlathlon.tracking.store import Store

_CSS_PIXELS_IN_AN_INCH = 100
# MLflow shows the page in a frame that may not follow links, not even those within it.
_SCRIPT = (
    "for (const link of document.querySelectorAll('nav a')) link.onclick = event => {"
    " if (window.top !== window) { event.preventDefault(); document.querySelector(link.hash).scrollIntoView(); } };"
)


class _Picture(NamedTuple):
    png: str  # in Base64
    caption: str
    width: int  # in CSS pixels


def write_report(
    store: Store,
    names: Sequence[str],
    out: Path,
    thresholds: Mapping[str, float] | None = None,
    stamp: str = "",
    shown: Presentation | None = None,
) -> Path:
    """Returns the page. Raises InputError rather than replace a file of the user's. `stamp` is for `is_intact`."""
    figures = Collection(analysis := Analysis(store, names, thresholds, shown))
    runs = (run for condition in analysis.all_conditions for own in condition.runs.values() for run in own)
    sentences = answer(analysis)
    index = {
        "answer": sentences,
        "summaries": [asdict(summary) for summary in summaries(analysis, figures.styles)],
        "scores": {run.row.id: run.row.score for run in runs},
        "stamp": stamp,
    }
    write_files(out, _Files(analysis, figures).all(sentences), index, is_ours=out == store.report_folder(names[0]))
    return out / "index.html"


class _Files:
    def __init__(self, analysis: Analysis, figures: Collection) -> None:
        self._analysis, self._figures = analysis, figures
        self._files: dict[str, bytes] = {}
        self._pictures: dict[tuple[str, str | None], list[_Picture]] = defaultdict(list)  # by section and task
        self._winners = [clear_winner(analysis, condition.name) for condition in analysis.conditions]

    def all(self, sentences: Sequence[str]) -> dict[str, bytes]:
        analysis = self._analysis
        whole = {table.name: table for table in (make(analysis) for make in tables.ALL)}
        self._files["results.csv"] = tables.runs_table(analysis).csv()
        for table in (table for table in whole.values() if table.rows):
            tex = latex.main_table_file(table, self._winners) if table.name == "main" else latex.table_file(table)
            formats = {"csv": table.csv(), "md": table.markdown(), "tex": tex}
            self._files |= {f"tables/{table.name}.{suffix}": content for suffix, content in formats.items()}
        self._add_figures()
        runs = [run.row for cell in analysis.every_cell for run in cell.runs]
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        environment.filters["shown"] = shown
        page = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8")).render(
            title=", ".join(analysis.names),
            answer=sentences,
            overview=f"Tasks: {len(analysis.conditions)}. Algorithms: {len(analysis.origins)}. "
            f"Runs done: {sum(row.state == 'done' for row in runs):,} of {len(runs):,}.",
            notes=analysis.notes + self._figures.notes + self._fallback_note(),
            tables=whole,
            winners=self._winners,
            pictures=self._pictures,
            swept_tasks=[task for section, task in self._pictures if section == "options"],
            tasks=list(self._tasks()),
            machines=_machines(analysis),
            script=_SCRIPT,
            script_hash=f"sha256-{base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}",
        )
        return self._files | {"index.html": page.encode()}

    def _add_figures(self) -> None:
        for name, (figure, caption, data), section, task in self._figures:
            self._files |= {f"figures/{name}.{kind}": rendered(figure, kind) for kind in ("png", "pdf")}
            self._files[f"figures/{name}.csv"] = Table(name, caption, data).csv()
            self._files[f"figures/{name}.tex"] = latex.figure_file(
                name, caption, is_wide=figure.get_figwidth() > NARROW
            )
            png = base64.b64encode(self._files[f"figures/{name}.png"]).decode()
            width = round(_CSS_PIXELS_IN_AN_INCH * figure.get_figwidth())
            self._pictures[section, task].append(_Picture(png, caption, width))

    def _fallback_note(self) -> list[str]:
        common = self._analysis.common
        names = [each.name for each in common if self._analysis.scales[each.name].source.startswith("FALLBACK")]
        note = f"With no reference scores, these are normalised by a fallback (see Methods): {', '.join(names)}."
        return [note] if names and common[1:] else []

    def _tasks(self) -> Iterator[dict[str, Any]]:
        analysis = self._analysis
        for condition in analysis.conditions:
            cells = [cell for cell in analysis.cells if cell.condition is condition]
            sweeps = (each for each in analysis.sweeps if each.points[0].cell.condition is condition)
            yield {
                "name": condition.name,
                "answer": answer_on(analysis, condition.name),
                "facts": condition.facts,
                "guests": [{"algorithms": ", ".join(each.runs)} | each.facts for each in condition.guests if each.runs],
                "threshold": analysis.thresholds.get(condition.name),
                "scores": tables.scores_table(analysis.cells_on(condition.name)),
                "outcomes": variants.outcomes_table(cells),
                "transfer": variants.transfer_table(cells),
                "headlines": [sweep.sentence for sweep in sweeps],
                "cells": tables.sweeps_table(analysis, condition.name),
                "differences": tables.differences_table(analysis, condition.name),
            }


def _machines(analysis: Analysis) -> list[str]:
    found: Counter[str] = Counter()
    for run in (run for cell in analysis.every_cell for run in cell.done):
        if origin := read_json(run.folder.provenance):
            versions = ", ".join(f"{name} {version}" for name, version in origin["versions"].items())
            found[f"on {origin['processor']}, with {versions}"] += 1
    return [f"{count:,} of the runs began {text}." for text, count in found.items()]
