"""Runs as pandas tables."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from rlathlon.common.settings.dotted import as_single_value
from rlathlon.reports.statistics.summary import Estimate
from rlathlon.tracking.store import RunRow, Store


def runs_frame(rows: Sequence[RunRow]) -> pd.DataFrame:
    """One row per run. A run that is not done has NaN for its score."""
    columns = [field.name for field in dataclasses.fields(rows[0] if rows else RunRow) if field.name != "varied"]
    varied = dict.fromkeys(key for row in rows for key in row.varied)
    cells = [row.to_json() | {key: as_single_value(value) for key, value in row.varied.items()} for row in rows]
    frame = pd.DataFrame(cells, columns=[*columns, *varied])
    numbers = [column for column in columns if column.endswith(("score", "_rate"))]
    return frame.astype(dict.fromkeys(numbers, "float64") | {"episodes": "Int64"})


def curves_frame(store: Store, rows: Iterable[RunRow], metric: str | None) -> pd.DataFrame:
    """One row per run, step and metric."""
    points = [
        (row.id, row.suite, row.task, row.algorithm, row.seed, row.state, record.step, record.cpu_seconds, key, value)
        for row in rows
        for record in store.run(row.id).journal.records("eval" if str(metric).startswith("eval/") else None)
        for key, value in record.metrics.items()
        if metric in (None, key)
    ]
    labels = ["id", "suite", "task", "algorithm", "seed", "state"]
    return pd.DataFrame(points, columns=[*labels, "step", "cpu_seconds", "metric", "value"])


def estimates_frame(estimates: Mapping[str, Estimate]) -> pd.DataFrame:
    by_name = {name: dataclasses.asdict(estimate) for name, estimate in estimates.items()}
    frame = pd.DataFrame.from_dict(by_name, orient="index")
    return frame.astype({"low": float, "high": float}).rename_axis("statistic")
