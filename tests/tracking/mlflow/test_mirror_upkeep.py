"""The mirror outlives an upgrade of MLflow, a failing artifact store and a store that is made anew."""

import shutil
import sqlite3
from contextlib import closing
from unittest import mock

import pytest

import rlathlon
from rlathlon.tracking.mlflow.database import open_client, sqlite_uri
from rlathlon.tracking.store import Store
from tests.helpers import QUICK_PPO, mlflow_statuses, run_here

SUITE = {"tasks": "classic/CartPole", "algorithms": QUICK_PPO, "steps": 64, "seeds": 2, "evaluation": {"episodes": 1}}


def copy_of(store):
    """At a path that this process's MLflow has not met."""
    return Store(shutil.copytree(store.path, store.path.with_name("copy")))


def test_a_database_with_an_older_schema_is_migrated_with_the_users_notes(store):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    run_here(SUITE, store)
    rlathlon.sync(store=store.path)
    open_client(store).set_experiment_tag("1", "note", "mine")
    command.downgrade(_get_alembic_config(sqlite_uri((older := copy_of(store)).path / "mlflow.db")), "-1")
    assert rlathlon.sync(store=older.path) == {"suite": 2}
    assert mlflow_statuses(older, "suite") == ["FINISHED"] * 2
    assert open_client(older).get_experiment("1").tags["note"] == "mine"


def test_one_with_a_schema_that_is_not_known_is_kept_aside_and_rebuilt(store):
    run_here(SUITE, store)
    rlathlon.sync(store=store.path)
    with closing(sqlite3.connect((newer := copy_of(store)).path / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'tomorrow'")
    assert rlathlon.sync(store=newer.path) == {"suite": 2}
    assert mlflow_statuses(newer, "suite") == ["FINISHED"] * 2
    assert len(list(newer.path.glob("mlflow.db.other-schema-*"))) == 1


def test_metrics_arrive_while_files_cannot_and_the_files_follow(store):
    from rlathlon.tracking.mlflow.mirror import Mirror
    from rlathlon.tracking.mlflow.target import Target

    scores = sorted(row.score for row in run_here(SUITE, store))
    rlathlon.report("suite", store.report_folder("suite"), store.path)
    (store.path / "mlflow-artifacts").write_text("a file, where a folder is needed")
    with pytest.raises(rlathlon.TrackingError):
        rlathlon.sync(store=store.path)
    runs = [run for run in open_client(store).search_runs(["1"]) if "run_id" in run.data.tags]
    assert sorted(run.data.metrics["final/score"] for run in runs) == scores
    assert mlflow_statuses(store, "suite") == ["FINISHED"] * 2

    (store.path / "mlflow-artifacts").unlink()
    Mirror(Target(store), store.manifest("suite")).sync_all()
    names = [path.name for path in (store.path / "mlflow-artifacts").rglob("*")]
    assert (names.count("model.zip"), names.count("index.html")) == (2, 1)
    with mock.patch("rlathlon.tracking.mlflow.sql_experiment.SqlExperiment.attach") as attaching:
        Mirror(Target(store), store.manifest("suite")).sync_all()
    attaching.assert_not_called()


def test_a_deleted_stores_path_can_be_used_again(store):
    for _ in range(2):
        run_here(SUITE, store)
        assert rlathlon.sync(store=store.path) == {"suite": 2}
        assert mlflow_statuses(store, "suite") == ["FINISHED"] * 2
        shutil.rmtree(store.path)
