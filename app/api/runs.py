"""The public functions that train and score."""

import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlathlon.api.arguments import PathLike, require_at_least
from rlathlon.common.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from rlathlon.execution.cluster.connecting import Cluster
    from rlathlon.suites.files.loading import Suite
    from rlathlon.tuning.result import StudyResult


def schema(kind: str, /) -> dict[str, Any]:
    """The JSON Schema of a "suite" or a "study" file."""
    from rlathlon.suites.files.json_schema import json_schema
    from rlathlon.suites.files.schema import SuiteFile
    from rlathlon.tuning.files.schema import StudyFile

    if kind not in ("suite", "study"):
        raise InputError(f"there is no schema for '{kind}'. Choose from: suite, study.")
    return json_schema(SuiteFile if kind == "suite" else StudyFile, f"rlathlon {kind}")


def run(
    suite: PathLike | Mapping[str, Any],
    store: PathLike | None = None,
    *,
    jobs: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    progress: bool = True,
    tracking_uri: str | None = None,
    cluster: "Cluster | None" = None,
) -> "pd.DataFrame":
    """Do what is left of a suite: a file, a built-in name, or a mapping with a file's keys.

    Returns one row per run, as `results` does. A run that fails raises nothing: look at `state` and `error`.
    `overrides` has the keys of `--set`, such as `{"steps": "20k"}`. `tracking_uri` names an MLflow server; else
    MLFLOW_TRACKING_URI does; else the store's own database is used. `cluster` is a Dask `Client`, or a scheduler's
    address; `jobs` then limits the cores that are taken there.
    """
    from rlathlon.suites.files.loading import load_suite

    return _run(load_suite(suite, overrides), store, jobs, dry_run, progress, tracking_uri, cluster)


def train(
    algorithm: str,
    task: str,
    *,
    steps: int | str | None = None,
    seed: int | Iterable[int] = 0,
    params: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    store: PathLike | None = None,
    jobs: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    progress: bool = True,
    tracking_uri: str | None = None,
    cluster: "Cluster | None" = None,
) -> "pd.DataFrame":
    """`run` for one algorithm on one task. The runs are added to the suite called `train`."""
    from rlathlon.suites.files.loading import single_run_suite

    given = {
        key: value for key, value in (("steps", steps), ("params", params), ("options", options)) if value is not None
    }
    seeds = list(seed) if isinstance(seed, Iterable) else [seed]
    return _run(
        single_run_suite(algorithm, task, seeds, given | dict(overrides or {})),
        store,
        jobs,
        dry_run,
        progress,
        tracking_uri,
        cluster,
    )


def tune(
    study: PathLike | Mapping[str, Any],
    store: PathLike | None = None,
    *,
    jobs: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    progress: bool = True,
    tracking_uri: str | None = None,
    cluster: "Cluster | None" = None,
    storage: str | None = None,
) -> "StudyResult":
    """Do what is left of a study, and test its winner. The arguments are as for `run`.

    A trial that fails raises nothing: look at `trials`. `best_trial` is None if no trial has a score.
    `storage` is the URL of a PostgreSQL database that keeps the study, in place of the store's optuna.db.
    """
    from rlathlon.display.progress import show_progress
    from rlathlon.tracking.store import Store
    from rlathlon.tuning.files.loading import load_study
    from rlathlon.tuning.running import run_study

    require_at_least(1, jobs=jobs)
    loaded = load_study(study, overrides)
    with show_progress(quiet=not progress) as observer:
        return run_study(
            loaded,
            Store(store),
            observer,
            jobs=jobs,
            dry_run=dry_run,
            tracking_uri=tracking_uri,
            cluster=cluster,
            storage_url=storage,
        )


def sync(name: str | None = None, store: PathLike | None = None, *, tracking_uri: str | None = None) -> dict[str, int]:
    """Rebuild MLflow from the run folders, for the suite called `name` or for all. Returns each one's run count."""
    from rlathlon.tracking.mlflow.sync import sync_store
    from rlathlon.tracking.mlflow.target import Target
    from rlathlon.tracking.store import Store

    return sync_store(Target.choose(Store(store).require(), tracking_uri), name, partial(print, file=sys.stderr))


def evaluate(
    run: PathLike,
    task: str | None = None,
    *,
    store: PathLike | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    deterministic: bool | None = None,
    options: Mapping[str, Any] | None = None,
    best: bool = False,
    render: bool = False,
    algorithm: str | None = None,
    vecnormalize: PathLike | None = None,
    raw_observations: bool = False,
    frame_stack: int | None = None,
    trust_pickles: bool = False,
) -> dict[str, Any]:
    """Score a run (its id, or the start of it), or an SB3 zip on `task`. Nothing is written.

    Whatever is not given is as the run had it. No pickled code from the file is run, unless `trust_pickles`.
    """
    from rlathlon.tracking.store import Store

    require_at_least(1, episodes=episodes, frame_stack=frame_stack)
    require_at_least(0, seed=seed)
    normalizer = None if vecnormalize is None else Path(vecnormalize)
    given = {"episodes": episodes, "seed": seed, "deterministic": deterministic}
    changes: dict[str, Any] = {
        key: value for key, value in (given | {"normalizer": normalizer}).items() if value is not None
    }
    changes |= {"options": dict(options or {}), "render": render, "algorithm": algorithm, "raw": raw_observations}
    changes |= {"frame_stack": frame_stack, "trust_pickles": trust_pickles}
    path = next(filter(Path.is_file, (Path(run), Path(f"{run}.zip"))), Path(run))
    if not (path.is_file() or path.suffix == ".zip"):
        opened = Store(store).require()
        folder = opened.find_run(str(run))
        from rlathlon.training.scoring.rescoring import score_run

        return score_run(folder, opened.latest_score_key(folder.path.name), best=best, task=task, **changes)
    if task is None:
        raise InputError(f"{path}: a zip does not name its task. Give one, such as --task classic/CartPole.")
    if best:
        raise InputError(f"{path}: --best is for a run's id. Name best_model.zip instead.")
    from rlathlon.training.scoring.rescoring import score_zip

    return score_zip(path, task=task, **changes)


def record(
    run: str,
    out: PathLike | None = None,
    *,
    store: PathLike | None = None,
    episodes: int = 40,
    noise: float = 0.0,
    seed: int | None = None,
    options: Mapping[str, Any] | None = None,
    best: bool = False,
    trust_pickles: bool = False,
) -> dict[str, Any]:
    """Write new episodes of a run, by its id or the start of it, to the folder `out` as a Minari dataset.

    `noise` is the share of actions that are random. Returns the `path`, the `episodes`, the `steps` and their `score`.
    """
    from rlathlon.tracking.store import Store

    require_at_least(1, episodes=episodes)
    require_at_least(0, seed=seed)
    if not 0 <= noise <= 1:
        raise InputError(f"noise: {noise} is no share. It must be between 0 and 1.")
    folder = Store(store).require().find_run(run)
    from rlathlon.training.guidance.datasets import record_run
    from rlathlon.training.guidance.other_runs import FinishedRun

    path = Path(out or f"{folder.path.name}-v0").expanduser().absolute()
    source = FinishedRun(folder, best=best, trust_pickles=trust_pickles)
    return record_run(source, path, [noise] * episodes, seed, dict(options or {}))


def _run(
    suite: "Suite",
    store: PathLike | None,
    jobs: int | None,
    dry_run: bool,
    progress: bool,
    tracking_uri: str | None,
    cluster: "Cluster | None",
) -> "pd.DataFrame":
    from rlathlon.display.progress import show_progress
    from rlathlon.reports.frames import runs_frame
    from rlathlon.suites.running import run_suite
    from rlathlon.tracking.store import Store

    require_at_least(1, jobs=jobs)
    with show_progress(quiet=not progress) as observer:
        return runs_frame(
            run_suite(
                suite, Store(store), observer, jobs=jobs, dry_run=dry_run, tracking_uri=tracking_uri, cluster=cluster
            )
        )
