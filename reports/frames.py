"""Runs as pandas tables."""

import dataclasses
from collections.abc import Iterable

import pandas as pd

from rlathlon.tracking.store import RunRow


def runs_frame(rows: Iterable[RunRow]) -> pd.DataFrame:
    """One row per run. A run that is not done has NaN for its score."""
    columns = [field.name for field in dataclasses.fields(RunRow)]
    frame = pd.DataFrame([vars(row) for row in rows], columns=columns)
    return frame.astype({"score": float, "success_rate": float, "episodes": "Int64"})
