"""What MLflow shows of a report: each algorithm's mean curve on each task, under the suite's own labels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from rlathlon.reports.analysis import Analysis
from rlathlon.reports.cells import Cell, cells_of
from rlathlon.reports.figures.styles import Style
from rlathlon.reports.statistics.curves import mean_curve
from rlathlon.reports.statistics.summary import INTERVAL_METHOD
from rlathlon.reports.sweeps import find_sweeps
from rlathlon.tracking.mlflow.summaries import SeedSummary


def summaries(analysis: Analysis, styles: Mapping[str, Style]) -> Iterator[SeedSummary]:
    cells = cells_of(analysis.all_conditions)
    colours = {origin: style.colour for name, style in styles.items() for origin in analysis.origins[name]}
    for cell in cells:
        yield from _summary(cell, colours.get(next(iter(cell.condition.origins[cell.algorithm].items()))))
    for sweep in find_sweeps(cells, analysis.designs):
        if sweep.headline:  # its seeds lie under their own cell
            yield from (replace(each, runs=[]) for each in _summary(sweep.headline, colours.get(sweep.origin)))


def _summary(cell: Cell, colour: str | None) -> Iterator[SeedSummary]:
    if cell.score is None or not cell.curves:
        return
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
        example=cell.counted[0].row.id,
        colour=colour,
    )
