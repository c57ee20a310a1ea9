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
    """Return the JSON Schema of suite files or of study files. `kind` is "suite" or "study"."""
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
    """Train and score the runs of a suite that are not finished yet, and write its report.

    A run that fails raises nothing, so look at the columns `state` and `error`. A script needs no `__main__` guard.

    ```python
    suite = {"name": "tiny", "tasks": "classic/CartPole", "algorithms": ["ppo", "a2c"], "steps": "10k"}
    print(rlathlon.run(suite)[["algorithm", "seed", "score"]])
    ```

    :param suite: A file, the name of a built-in suite, or a mapping with the keys of a suite file.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param jobs: How many cores to use. By default, all that are available.
    :param overrides: Settings that replace the suite's, by the keys of `--set`, such as `{"steps": "20k"}`.
    :param dry_run: Check the plan and estimate its cost, without training or writing anything.
    :param progress: Whether to show progress on standard error.
    :param tracking_uri: An MLflow server. By default it is `MLFLOW_TRACKING_URI`, or else the store's own database.
    :param cluster: A Dask `Client` or a scheduler's address. `jobs` then limits the cores that are used there.
    :return: One row for each run, as from `results`.
    :raises InputError: If the suite cannot be run as it is written.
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
    """Train one algorithm on one task, and add the runs to the suite called `train`.

    The other arguments and the result are those of `run`.

    :param algorithm: An id such as "ppo", "sb3:SAC" or "my_module:MyPPO".
    :param task: An id such as "classic/CartPole", or a Gymnasium id.
    :param steps: The budget in environment steps, such as 20000 or "20k". The default is 100,000.
    :param seed: A seed, or several.
    :param params: The algorithm's hyperparameters, which go over its preset.
    :param options: The task's options.
    :param debug: Train in this process and in plain torch, so that a debugger works. Nothing is stored.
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
    """Run the trials of a study that are not finished yet, and test its winners on fresh seeds.

    The other arguments are those of `run`. A trial that fails raises nothing, so look at the result's `trials`.

    :param study: A file, the name of a built-in study, or a mapping with the keys of a study file.
    :param storage: The URL of a PostgreSQL database that keeps the study, instead of the store's `optuna.db`.
    """
    from rlathlon.display.progress import show_progress
    from rlathlon.tuning.files.loading import load_study
    from rlathlon.tuning.running import run_study

    launch, loaded = _launch(store, jobs, dry_run, tracking_uri, cluster), load_study(study, overrides)
    with show_progress(quiet=not progress) as observer:
        return run_study(loaded, launch, observer, storage)


def sync(name: str | None = None, store: PathLike | None = None, *, tracking_uri: str | None = None) -> dict[str, int]:
    """Rebuild MLflow from the run folders.

    :param name: A suite or a study. By default, everything in the store.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param tracking_uri: The MLflow server, as for `run`.
    :return: The number of runs in each suite.
    """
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
    """Score a finished run again, or score any SB3 zip file. Nothing is written.

    Any setting that you leave out is the one that the run had.

    :param run: A run's id, its first few characters, or the path of a zip file.
    :param task: The task to score on. A zip file needs one.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param episodes: How many episodes to play. For a zip file, the default is 20.
    :param seed: The seed that decides the episodes.
    :param deterministic: Whether to take the most likely action instead of sampling one.
    :param options: Options of the task to change.
    :param best: Use the model with the highest evaluation instead of the final one.
    :param step: Use the model that `checkpoint.models_every` kept at this step.
    :param render: Show the episodes in a window.
    :param algorithm: The class that loads a zip file. By default it is found from the policy.
    :param vecnormalize: The file with the VecNormalize statistics of a zip file.
    :param raw_observations: Score without any such statistics.
    :param frame_stack: How many frames VecFrameStack gave a zip file's model in training.
    :param trust_pickles: Allow the pickled code in the model's zip to run. Use it only for files that you trust.
    :return: The settings that were used, and the `metrics`, which include the `score`.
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
    """Play new episodes with a run's model, and write them as a Minari dataset.

    :param run: A run's id, or its first few characters.
    :param out: The dataset's folder. By default it is `./ID-v0`.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param episodes: How many episodes to record.
    :param noise: The fraction of actions that are random.
    :param seed: The seed that decides the episodes. By default it is the run's.
    :param options: Options of the task to change.
    :param best: Use the model with the highest evaluation instead of the final one.
    :param trust_pickles: Allow the pickled code in the model's zip to run. Use it only for files that you trust.
    :return: The `path`, the numbers of `episodes` and `steps`, and the mean `score`.
    """
    from rlathlon.tracking.store import Store

    require_at_least(1, episodes=episodes)
    require_at_least(0, seed=seed)
    if not 0 <= noise <= 1:
        raise InputError(f"noise: {noise} is out of range. It must be between 0 and 1.")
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
