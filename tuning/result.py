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
    """One entrant of a study's final test, on one task or on all.

    :param algorithm: "tuned", "preset" or "defaults". With several searches, it is such as "ppo tuned".
    :param score: The study's objective, over the seeds that finished or diverged.
    :param lead: The tuned settings' score minus this one, or None if either lacks a seed.
    :param not_counted: How many seeds failed without diverging.
    :param diverged: How many seeds diverged, and so count as random play.
    """

    algorithm: str
    task: str
    score: Estimate | None
    lead: Estimate | None
    not_counted: int
    diverged: int = 0


@dataclass(frozen=True)
class Verdict:
    """One comparison of a study's final test, as its report has it.

    :param task: The task, or None for all tasks together.
    :param effect: The first's score minus the second's. For all tasks, it is the probability that the first's is
        higher.
    :param p: The p-value, corrected for all comparisons and for any early stopping.
    :param outcome: For the first: "better", "worse", or such as "undecided at 30 seeds".
    """

    task: str | None
    first: str
    second: str
    effect: Estimate
    p: float | None
    outcome: str


@dataclass(frozen=True)
class StudyResult:
    """What a study has found.

    :param trials: Every trial, with its `number`, `state`, `settings`, `score` and `error`.
    :param best_trial: The winner's number, or None if no trial has a score.
    :param best_params: The winner's settings as a suite takes them, including the fixed ones.
    :param tuning_score: The winner's score in the search. It is optimistic, because the winner was picked for it.
    :param test_score: The winner's score on the test seeds. This is the one to quote.
    :param test: The score of each entrant of the final test.
    :param front: With two objectives, the trials that no other beats in both, cheapest first.
    :param files: The paths of the study's files, by names such as `best.yaml`.
    :param verdicts: The comparisons of the final test.
    :param searches: With several algorithms or `per_task`, each search's own result, with its trials and its winner.
    :param winners_tested: How many winners have been tested on these test seeds. They are fresh only if that is 1.
    """

    name: str
    objective: tuple[str, ...]
    space: dict[str, Any]
    trials: tuple[TrialRecord, ...] = ()
    best_trial: int | None = None
    best_params: dict[str, Any] | None = None
    tuning_score: float | None = None
    test_score: Estimate | None = None
    test: tuple[Tested, ...] = ()
    front: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()
    files: dict[str, str] = field(default_factory=dict)
    verdicts: tuple[Verdict, ...] = ()
    searches: tuple["StudyResult", ...] = ()
    winners_tested: int = 0

    def trials_frame(self) -> "pd.DataFrame":
        """Return a table with one row for each trial, and a column for each searched setting."""
        import pandas as pd

        if self.searches:
            frames = [search.trials_frame().assign(search=search.name) for search in self.searches]
            return pd.concat(frames, ignore_index=True)
        columns = ("number", "state", "score", "cpu_seconds", "error")
        return pd.DataFrame([{key: getattr(trial, key) for key in columns} | trial.settings for trial in self.trials])
