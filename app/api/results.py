"""The public functions that turn runs into results."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlathlon.api.arguments import PathLike, step_count
from rlathlon.common.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from rlathlon.tracking.store import Store


def results(name: str | None = None, store: PathLike | None = None) -> "pd.DataFrame":
    """One row per run of the suite called `name`, or of every suite in the store."""
    from rlathlon.reports.frames import runs_frame
    from rlathlon.tracking.store import Store

    return runs_frame(Store(store).require().rows_of(name))


def curves(
    name: str | None = None, store: PathLike | None = None, *, metric: str | None = "eval/score"
) -> "pd.DataFrame":
    """One row per run and step, with `metric` and `value`. With `metric=None`, one for every metric."""
    from rlathlon.reports.frames import curves_frame
    from rlathlon.tracking.store import Store

    opened = Store(store).require()
    return curves_frame(opened, opened.rows_of(name), metric)


def aggregate(scores: Any, baseline: Any = None) -> "pd.DataFrame":
    """A report's statistics for normalised scores: a (seeds, tasks) array, with NaN where a seed is missing.

    The rows are iqm, mean, median and optimality_gap, and with a `baseline` on the same tasks, the
    probability_of_improvement over it. The columns are `value`, the 95% interval's `low` and `high`, and `seeds`.
    """
    from rlathlon.reports.frames import estimates_frame
    from rlathlon.reports.statistics import aggregates, comparisons

    estimates = aggregates.aggregate(scores)
    if baseline is not None:
        ours, theirs = aggregates.by_task(scores), aggregates.by_task(baseline)
        if len(ours) != len(theirs):
            raise InputError(f"baseline: has {len(theirs)} tasks, and scores has {len(ours)}. Give the same tasks.")
        estimates["probability_of_improvement"] = comparisons.probability_of_improvement(ours, theirs)
    return estimates_frame(estimates)


def report(
    names: str | Sequence[str],
    out: PathLike = "report",
    store: PathLike | None = None,
    *,
    thresholds: Mapping[str, float] | None = None,
) -> Path:
    """Write the page, figures and tables for one or more suites into `out`. Returns the page's path.

    `thresholds` has the score to reach, by a task's label.
    """
    from rlathlon.tracking.store import Store

    suites = _suites(opened := Store(store).require(), names)
    from rlathlon.reports.report import write_report

    return write_report(opened, suites, Path(out).expanduser(), thresholds)


def figures(names: str | Sequence[str], store: PathLike | None = None, **choices: Any) -> dict[str, "Figure"]:
    """A report's Matplotlib figures, by the names of their files, for the last touches. Nothing is written.

    `choices` are the keys of a suite's `report`, such as `smooth=5`. If any is given, they replace the suites' own.
    """
    from rlathlon.common.settings.documents import Document
    from rlathlon.reports.analysis import Analysis
    from rlathlon.reports.figures.collection import Collection
    from rlathlon.suites.files.loading import as_data
    from rlathlon.suites.files.schema import ReportSection
    from rlathlon.suites.files.validation import validate
    from rlathlon.tracking.store import Store

    suites = _suites(opened := Store(store).require(), names)
    section, problems = validate(ReportSection, Document("figures", as_data(choices)), {})
    given, manifests = section.presentation(), [opened.manifest(name) for name in suites]
    tasks = [name for each in manifests for m in each.members for name in each.design.names_of("tasks", m.task)]
    labels = [
        name for each in manifests for m in each.members for name in each.design.names_of("algorithms", m.algorithm)
    ]
    if refusals := [*problems.values(), *(f"{key}: {text}" for key, text in given.problems(tasks, labels).items())]:
        raise InputError(*refusals)
    return {
        each.name: each.drawn.figure for each in Collection(Analysis(opened, suites, None, given if choices else None))
    }


def _suites(store: "Store", names: str | Sequence[str]) -> list[str]:
    """Raises InputError unless all are there. A study of several searches stands for its final test."""
    from rlathlon.tracking.manifest import final_test_name

    given = [names] if isinstance(names, str) else list(names) or [""]
    suites = [test if not store.has(name) and store.has(test := final_test_name(name)) else name for name in given]
    return [store.manifest(name).name for name in suites]


def video(
    run: str,
    out: PathLike | None = None,
    *,
    store: PathLike | None = None,
    episodes: int = 1,
    seconds: float = 60,
    best: bool = False,
    step: int | str | None = None,
    trust_pickles: bool = False,
    tracking_uri: str | None = None,
) -> Path:
    """Film a run, by its id or the start of it, for at most `seconds`. Returns the video's path.

    It is kept in the run's folder and attached to the run in MLflow. `out`, a .mp4 or .gif, gets a copy.
    """
    from rlathlon.tracking.mlflow.sync import sync_run
    from rlathlon.tracking.mlflow.target import Target
    from rlathlon.tracking.run_folder import VIDEO_KINDS
    from rlathlon.tracking.store import Store

    copy = None if out is None else Path(out).expanduser()
    if (kind := "mp4" if copy is None else copy.suffix[1:].lower()) not in VIDEO_KINDS:
        raise InputError(f"{out}: is neither .mp4 nor .gif. End the name with one of those.")
    if not (episodes >= 1 and seconds > 0):
        raise InputError("episodes must be at least 1, and seconds above 0.")
    target = Target.choose(Store(store).require(), tracking_uri)
    folder = target.store.find_run(run)
    from rlathlon.training.scoring.rescoring import Changes
    from rlathlon.training.scoring.video import film_run

    score_key = target.store.latest_score_key(folder.path.name)
    changes = Changes(episodes=episodes, best=best, step=step_count(step), trust_pickles=trust_pickles)
    kept = film_run(folder, score_key, kind, seconds, changes)
    if failure := sync_run(target, folder.path.name):
        print(f"MLflow is behind ({failure}). `rlathlon sync` attaches the video.", file=sys.stderr)
    if copy is not None and copy.resolve() != kept:
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(kept, copy)
    return copy or kept
