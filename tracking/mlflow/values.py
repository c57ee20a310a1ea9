"""Keys, values, times and searches as MLflow accepts them."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Run

Texts = Mapping[str, str]
PAGE_RUNS = 200  # MLflow takes about 0.1 MB to read a run


def all_runs(client: "MlflowClient", experiment_id: str, condition: str) -> Iterator["Run"]:
    """Change none of them before the last has come: a page's token is a plain offset."""
    token = None
    while True:
        yield from (page := client.search_runs([experiment_id], condition, max_results=PAGE_RUNS, page_token=token))
        if not (token := page.token):
            return


def log(client: "MlflowClient", run: "Run", metrics: Sequence["Metric"], params: Texts, tags: Texts) -> None:
    from mlflow.entities import Param, RunTag

    if metrics or params or tags:
        client.log_batch(run.info.run_id, metrics, [*starmap(Param, params.items())], [*starmap(RunTag, tags.items())])


def points(values: Mapping[str, float], step: int, seconds: float | None = None) -> list["Metric"]:
    from mlflow.entities import Metric

    # MLflow would store infinity as the largest float, which looks like a number.
    finite = {key: value if math.isfinite(value) else math.nan for key, value in values.items()}
    return [Metric(safe_key(key), value, milliseconds(seconds), step) for key, value in finite.items()]


def new_points(run: "Run", values: Mapping[str, float]) -> list["Metric"]:
    """At step 0, for the values that the run does not show yet."""
    return [point for point in points(values, 0) if not same_value(run.data.metrics.get(point.key), point.value)]


def same_value(one: float | None, other: float) -> bool:
    """Some databases keep only single precision."""
    return one is not None and (math.isclose(one, other, rel_tol=1e-6) or (math.isnan(one) and math.isnan(other)))


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[safe_key(prefix + key)] = value if isinstance(value, str) else json.dumps(value)
    return flat


def safe_key(key: str) -> str:
    """One key that MLflow refuses would lose its whole batch."""
    parts = (re.sub(r"[^\w. -]|^\.+", "_", part) or "_" for part in key[:250].split("/"))
    return "/".join(parts)[:250]


def milliseconds(seconds: float | None) -> int:
    return int(1000 * (time.time() if seconds is None else seconds))
