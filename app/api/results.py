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

    from rlathlon.tracking.design import Presentation
    from rlathlon.tracking.store import Store


def results(name: str | None = None, store: PathLike | None = None) -> "pd.DataFrame":
    """Return a table with one row for each run, with the columns of `rlathlon status --json`.

    A run that has diverged has no `score`, so pandas leaves it out of a mean. A report counts it.

    :param name: A suite or a study. By default, everything in the store.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    """
    from rlathlon.reports.frames import runs_frame
    from rlathlon.tracking.store import Store

    return runs_frame(Store(store).require().rows_of(name))


def curves(
    name: str | None = None, store: PathLike | None = None, *, metric: str | None = "eval/score"
) -> "pd.DataFrame":
    """Return the learning curves as a table, with one row for each run, step and metric.

    The columns are `id`, `suite`, `task`, `algorithm`, `seed`, `state`, `step`, `cpu_seconds`, `metric` and `value`.

    :param name: A suite or a study. By default, everything in the store.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param metric: A logged metric, such as "train/value_loss", or None for all of them.
    """
    from rlathlon.reports.frames import curves_frame
    from rlathlon.tracking.store import Store

    opened = Store(store).require()
    return curves_frame(opened, opened.rows_of(name), metric)


def aggregate(scores: Any, baseline: Any = None) -> "pd.DataFrame":
    """Compute a report's statistics across tasks, for normalised scores of your own.

    :param scores: An array of shape (seeds, tasks), with NaN where a seed is missing.
    :param baseline: Another algorithm's scores on the same tasks.
    :return: The rows `iqm`, `mean`, `median` and `optimality_gap`, and with a baseline `probability_of_improvement`.
        The columns are `value`, the ends `low` and `high` of its 95% confidence interval, and `seeds`.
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
    **choices: Any,
) -> Path:
    """Write a report's page, figures and tables. It works while the suites are still running.

    :param names: One or more suites in the store.
    :param out: The folder to write to.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param thresholds: For each task's label, the score that counts as reached.
    :param choices: As for `figures`.
    :return: The path of the page.
    """
    from rlathlon.tracking.store import Store

    suites = _suites(opened := Store(store).require(), names)
    from rlathlon.reports.report import write_report

    return write_report(
        opened, suites, Path(out).expanduser(), thresholds, shown=_presentation(opened, suites, choices)
    )


def figures(names: str | Sequence[str], store: PathLike | None = None, **choices: Any) -> dict[str, "Figure"]:
    """Return a report's Matplotlib figures for further editing, by the names of their files. Nothing is written.

    Before you save one as a PDF, set Matplotlib's `pdf.fonttype` to 42, because publishers refuse its default fonts.

    :param names: One or more suites in the store.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param choices: Keys of a suite's `report`, such as `smooth=5`. If you give any, they replace the suites' own.
    """
    from rlathlon.reports.analysis import Analysis
    from rlathlon.reports.figures.collection import Collection
    from rlathlon.tracking.store import Store

    suites = _suites(opened := Store(store).require(), names)
    analysis = Analysis(opened, suites, None, _presentation(opened, suites, choices))
    return {each.name: each.drawn.figure for each in Collection(analysis)}


def _presentation(store: "Store", suites: Sequence[str], choices: Mapping[str, Any]) -> "Presentation | None":
    """None leaves it to the suites. Raises InputError."""
    if not choices:
        return None
    from rlathlon.common.settings.documents import Document
    from rlathlon.suites.files.loading import as_data
    from rlathlon.suites.files.schema import ReportSection
    from rlathlon.suites.files.validation import validate

    section, problems = validate(ReportSection, Document("report", as_data(choices)), {})
    given, manifests = section.presentation(), [store.manifest(name) for name in suites]
    tasks = [name for each in manifests for m in each.members for name in each.design.names_of("tasks", m.task)]
    labels = [
        name for each in manifests for m in each.members for name in each.design.names_of("algorithms", m.algorithm)
    ]
    if refusals := [*problems.values(), *(f"{key}: {text}" for key, text in given.problems(tasks, labels).items())]:
        raise InputError(*refusals)
    return given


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
    """Film a run's model. The video is kept in the run's folder, and attached to the run in MLflow.

    :param run: A run's id, or its first few characters.
    :param out: A .mp4 or .gif file that gets a copy.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param episodes: How many episodes to film.
    :param seconds: The longest that the video may be.
    :param best: Use the model with the highest evaluation instead of the final one.
    :param step: Use the model that `checkpoint.models_every` kept at this step.
    :param trust_pickles: Allow the pickled code in the model's zip to run. Use it only for files that you trust.
    :param tracking_uri: The MLflow server, as for `run`.
    :return: The path of the video.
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
