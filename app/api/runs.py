"""The public functions that train and score."""

import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlathlon.api.arguments import PathLike, require_at_least, step_count
from rlathlon.common.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from rlathlon.execution.cluster.connecting import Cluster
    from rlathlon.suites.coordinator import Launch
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

    return _run(load_suite(suite, overrides), _launch(store, jobs, dry_run, tracking_uri, cluster), progress)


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
    debug: bool = False,
) -> "pd.DataFrame":
    """`run` for one algorithm on one task. The runs are added to the suite called `train`.

    With `debug`, they train in this process and in plain torch, and nothing is kept.
    """
    from rlathlon.suites.files.loading import single_run_suite

    given = {"steps": steps, "params": params, "options": options}
    given = {key: value for key, value in given.items() if value is not None} | dict(overrides or {})
    suite = single_run_suite(algorithm, task, list(seed) if isinstance(seed, Iterable) else [seed], given)
    return (_debug if debug else _run)(suite, _launch(store, jobs, dry_run, tracking_uri, cluster), progress)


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
    from rlathlon.tuning.files.loading import load_study
    from rlathlon.tuning.running import run_study

    launch, loaded = _launch(store, jobs, dry_run, tracking_uri, cluster), load_study(study, overrides)
    with show_progress(quiet=not progress) as observer:
        return run_study(loaded, launch, observer, storage)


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
    step: int | str | None = None,
    render: bool = False,
    algorithm: str | None = None,
    vecnormalize: PathLike | None = None,
    raw_observations: bool = False,
    frame_stack: int | None = None,
    trust_pickles: bool = False,
) -> dict[str, Any]:
    """Score a run (its id, or the start of it), or an SB3 zip on `task`. Nothing is written.

    Whatever is not given is as the run had it. `step` names a model that `checkpoint.models_every` has kept. No
    pickled code from the file is run, unless `trust_pickles`.
    """
    from rlathlon.tracking.store import Store

    require_at_least(1, episodes=episodes, frame_stack=frame_stack)
    require_at_least(0, seed=seed)
    path = next(filter(Path.is_file, (Path(run), Path(f"{run}.zip"))), Path(run))
    opened = Store(store)
    folder = None if path.is_file() or path.suffix == ".zip" else opened.require().find_run(str(run))
    from rlathlon.training.scoring.rescoring import Changes, score_run, score_zip

    changes = Changes(
        task, dict(options or {}), algorithm, episodes, seed, deterministic,
        Path(vecnormalize) if vecnormalize else None, raw_observations, frame_stack, best, step_count(step),
        trust_pickles, render,
    )  # fmt: skip
    return score_run(folder, opened.latest_score_key(folder.path.name), changes) if folder else score_zip(path, changes)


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


def _launch(store: PathLike | None, jobs: int | None, *more: Any) -> "Launch":
    from rlathlon.suites.coordinator import Launch

    require_at_least(1, jobs=jobs)
    return Launch(store, jobs, *more)


def _run(suite: "Suite", launch: "Launch", progress: bool) -> "pd.DataFrame":
    from rlathlon.display.progress import show_progress
    from rlathlon.reports.frames import runs_frame
    from rlathlon.suites.running import run_suite

    with show_progress(quiet=not progress) as observer:
        return runs_frame(run_suite(suite, launch, observer))


def _debug(suite: "Suite", launch: "Launch", progress: bool) -> "pd.DataFrame":
    from rlathlon.reports.frames import runs_frame
    from rlathlon.suites.debugging import debug_suite

    return runs_frame(debug_suite(suite, launch, partial(print, file=sys.stderr) if progress else lambda _: None))
