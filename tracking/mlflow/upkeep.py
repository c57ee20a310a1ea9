"""Has MLflow follow when suites and runs are removed or renamed. Another store's runs on a server are never touched."""

import shutil
import sqlite3
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

from rlathlon.common.errors import TrackingError, one_line
from rlathlon.tracking.mlflow import tags
from rlathlon.tracking.mlflow.database import BUSY_SECONDS, artifact_root
from rlathlon.tracking.mlflow.experiment import Experiment
from rlathlon.tracking.mlflow.mirror import Mirror
from rlathlon.tracking.mlflow.target import Target
from rlathlon.tracking.store import Store

_STORE_TAGS = [
    name for tag in (tags.STORE, tags.SUMMARY_STORE, tags.STUDY_STORE) for name in tags.with_released_name(tag)
]


def forget(given: Target, names: Collection[str], run_ids: Collection[str]) -> None:
    """The experiments of these suites, and these runs wherever another suite shows them as superseded."""
    store, run_ids = given.store, set(run_ids)
    others = [manifest.name for manifest in store.manifests() if manifest.name not in names] if run_ids else []
    for target in _targets(given):
        with _explaining(target):
            for name in names:
                _forget_suite(target, name)
            for experiment in map(target.experiment, others):
                with store.lock("mlflow"), experiment.batch():
                    superseded = list(experiment.runs(tags.SUPERSEDED, ["true"]))
                    for run in (run for run in superseded if run.tags.get(tags.STORE) == store.id):
                        if run.tags[tags.RUN_ID] in run_ids:
                            experiment.delete_run(run.id)
            if target.uri is None:
                _remove_files_of_deleted_runs(store)


def follow_renaming(given: Target, old: str, new: str) -> None:
    """The store has both names by now."""
    for target in _targets(given):
        with _explaining(target):
            experiment = target.experiment(old)
            own, count = _own_runs(experiment, target.store), experiment.run_count()
            if own and len(own) == count and experiment.take_name(new):
                continue
            if own:  # it is shared, or the new name is in use
                Mirror(target, target.store.manifest(new)).sync_all()
            _forget_suite(target, old)


def _targets(given: Target) -> list[Target]:
    own = [Target(given.store)] if (given.store.path / "mlflow.db").exists() else []
    return [given, *own] if given.uri else own


@contextmanager
def _explaining(target: Target) -> Iterator[None]:
    try:
        with target.impatient():
            yield
    except Exception as error:
        cause = one_line(error, 300)
        mend = "Nothing is lost. Repeat the command" + (
            ", or give `--tracking-uri store`." if target.uri else " after `rlathlon sync`."
        )
        raise TrackingError(f"MLflow at {target} cannot be written ({cause}). {mend}") from None


def _own_runs(experiment: Experiment, store: Store) -> set[str]:
    return {mlflow_id for tag in _STORE_TAGS for mlflow_id in experiment.run_ids(tag, [store.id])}


def _forget_suite(target: Target, name: str) -> None:
    experiment = target.experiment(name)
    with target.store.lock("mlflow"), experiment.batch():
        for mlflow_id in _own_runs(experiment, target.store):
            experiment.delete_run(mlflow_id)
        # A deleted experiment blocks its name, and restoring it would bring all of its runs back.
        if not experiment.run_count() and experiment.id != "0":
            experiment.take_name(f"{name} (deleted {time.strftime('%Y-%m-%d')} {uuid.uuid4().hex[:6]})")
            experiment.delete()


def _remove_files_of_deleted_runs(store: Store) -> None:
    """MLflow only marks a run as deleted. Its files are copies of the store's."""
    marks = ", ".join("?" * len(_STORE_TAGS))
    query = (
        f"SELECT run_uuid FROM tags JOIN runs USING (run_uuid) WHERE lifecycle_stage = 'deleted' AND key IN ({marks})"
    )
    with closing(sqlite3.connect(store.path / "mlflow.db", timeout=BUSY_SECONDS)) as connection:
        deleted = {mlflow_id for (mlflow_id,) in connection.execute(query, _STORE_TAGS)}
    for folder in (path for path in artifact_root(store).glob("*") if path.name in deleted):
        shutil.rmtree(folder, ignore_errors=True)
