"""Runs as pandas tables."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from rlathlon.common.settings.dotted import as_label
from rlathlon.reports.statistics.summary import Estimate
from rlathlon.tracking.store import RunRow, Store


def runs_frame(rows: Sequence[RunRow]) -> pd.DataFrame:
    """One row per run. A run that is not done has NaN for its score."""
    columns = [field.name for field in dataclasses.fields(rows[0] if rows else RunRow) if field.name != "varied"]
    varied = dict.fromkeys(key for row in rows for key in row.varied)
    frame = pd.DataFrame([row.to_json() | _groupable(row.varied) for row in rows], columns=[*columns, *varied])
    numbers = [column for column in columns if column.endswith(("score", "_rate"))]
    return frame.astype(dict.fromkeys(numbers, "float64") | {"episodes": "Int64"})


def _groupable(values: Mapping[str, Any]) -> dict[str, Any]:
    """pandas cannot group by a list or a mapping, so those become text."""
    return {key: as_label(value) if isinstance(value, list | dict) else value for key, value in values.items()}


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
