"""What every reader gives: another tool's run as a curve."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlathlon.common.errors import InputError

TRAINING, EVALUATION = "training", "evaluation"
_BINS, _FINAL_SHARE = 50, 0.1
Note = Callable[[str], None]


@dataclass(frozen=True)
class Hints:
    """What the user has said."""

    name: str
    task: str | None = None
    algorithm: str | None = None
    returns: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.returns not in (None, TRAINING, EVALUATION):
            raise InputError(f"returns: there is no '{self.returns}'. Choose from: {TRAINING}, {EVALUATION}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal: '{self.decimal}' is not a decimal mark. Give a point or a comma.")


@dataclass(frozen=True)
class Returns:
    kind: str | None  # TRAINING, EVALUATION, or None if nobody has said
    steps: np.ndarray  # they rise
    scores: np.ndarray
    final: float
    rule: str  # how `final` was found

    @property
    def end(self) -> int:
        return int(self.steps[-1])

    @classmethod
    def of_points(cls, kind: str | None, steps: np.ndarray, scores: np.ndarray) -> "Returns":
        order = np.argsort(steps, kind="stable")
        return cls(kind, steps[order], scores[order], float(scores[order][-1]), "the last point of its curve")

    @classmethod
    def of_episodes(cls, ends: np.ndarray, returns: np.ndarray) -> "Returns":
        """From each training episode's return, and the step at which it ended."""
        bins = np.minimum(_BINS - 1, _BINS * ends // max(1, ends.max()))
        parts = [bins == number for number in np.unique(bins)]
        steps, scores = np.array([(ends[part].max(), returns[part].mean()) for part in parts]).T
        final = float(returns[ends >= (1 - _FINAL_SHARE) * ends.max()].mean())
        return cls(TRAINING, steps.astype(np.int64), scores, final, "the mean of the episodes in its last tenth")


@dataclass(frozen=True)
class Found:
    place: Path
    tool: str
    task: str | None
    algorithm: str | None
    seed: int | None
    returns: Returns
    settings: str = ""  # runs that differ in this are not seeds of one algorithm
