"""What a study has found."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rlathlon.reports.statistics.summary import Estimate
from rlathlon.tracking.manifest import TrialRecord

if TYPE_CHECKING:
    import pandas as pd

TUNED, DEFAULTS, ALL_TASKS = "tuned", "defaults", "all tasks, normalised"


@dataclass(frozen=True)
class Tested:
    """One entrant of the final test, on one task or on all."""

    algorithm: str  # tuned, preset or defaults
    task: str
    score: Estimate | None  # by the study's objective, over the seeds that finished or diverged
    lead: Estimate | None  # the tuned settings' score minus this one, seed by seed. None if either lacks a seed
    not_counted: int  # seeds that failed for another cause
    diverged: int = 0  # seeds that count as random play


@dataclass(frozen=True)
class StudyResult:
    name: str
    objective: tuple[str, ...]
    space: dict[str, Any]
    trials: tuple[TrialRecord, ...] = ()
    best_trial: int | None = None
    best_params: dict[str, Any] | None = None  # as a suite takes them, the fixed ones included
    tuning_score: float | None = None  # optimistic: the winner was picked for it
    test_score: Estimate | None = None  # the headline
    test: tuple[Tested, ...] = ()
    front: tuple[int, ...] = ()  # with two objectives, the trials that no other beats in both, cheapest first
    warnings: tuple[str, ...] = ()
    files: dict[str, str] = field(default_factory=dict)  # paths by name, such as best.yaml

    def trials_frame(self) -> "pd.DataFrame":
        """One row per trial, with a column for each searched setting."""
        import pandas as pd

        columns = ("number", "state", "score", "cpu_seconds", "error")
        return pd.DataFrame([{key: getattr(trial, key) for key in columns} | trial.settings for trial in self.trials])
