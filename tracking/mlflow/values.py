"""Keys, values and times as MLflow accepts them."""

import json
import math
import re
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from rlathlon.tracking.mlflow.experiment import Point, Run


def points(values: Mapping[str, float], step: int, seconds: float | None = None) -> list[Point]:
    # MLflow would store infinity as the largest float, which looks like a number.
    finite = {key: value if math.isfinite(value) else math.nan for key, value in values.items()}
    return [Point(safe_key(key), value, milliseconds(seconds), step) for key, value in finite.items()]


def new_points(run: Run, values: Mapping[str, float]) -> list[Point]:
    """At step 0, for the values that the run does not show yet."""
    return [point for point in points(values, 0) if not same_value(run.metrics.get(point.key), point.value)]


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


@lru_cache(4096)
def safe_key(key: str) -> str:
    """One key that MLflow refuses would lose its whole batch."""
    parts = (re.sub(r"[^\w. -]|^\.+", "_", part) or "_" for part in key[:250].split("/"))
    return "/".join(parts)[:250]


def milliseconds(seconds: float | None) -> int:
    return int(1000 * (time.time() if seconds is None else seconds))
