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

    algorithm: str  # tuned, preset or defaults; with several searches, such as "ppo tuned" and "ppo untuned"
    task: str
    score: Estimate | None  # by the study's objective, over the seeds that finished or diverged
    lead: Estimate | None  # the tuned settings' score minus this one, seed by seed. None if either lacks a seed
    not_counted: int  # seeds that failed for another cause
    diverged: int = 0  # seeds that count as random play


@dataclass(frozen=True)
class Verdict:
    """One comparison of the final test, as its report has it."""

    task: str | None  # None for all tasks together
    first: str
    second: str
    effect: Estimate  # the first's score minus the second's; for all tasks, the probability that it is higher
    p: float | None  # corrected for all comparisons, and for any stopping
    outcome: str  # for the first: "better", "worse", or such as "undecided at 30 seeds"


@dataclass(frozen=True)
class StudyResult:
    """With several searches, each has its trials and its winner in `searches`, and the test is of them all."""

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
    verdicts: tuple[Verdict, ...] = ()
    searches: tuple["StudyResult", ...] = ()
    winners_tested: int = 0  # in turn, on any of these test seeds. They are fresh only if that is 1

    def trials_frame(self) -> "pd.DataFrame":
        """One row per trial, with a column for each searched setting."""
        import pandas as pd

        if self.searches:
            frames = [search.trials_frame().assign(search=search.name) for search in self.searches]
            return pd.concat(frames, ignore_index=True)
        columns = ("number", "state", "score", "cpu_seconds", "error")
        return pd.DataFrame([{key: getattr(trial, key) for key in columns} | trial.settings for trial in self.trials])
