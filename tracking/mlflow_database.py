"""The store's MLflow database."""

import logging
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from platformdirs import user_cache_path

from rlathlon.common.files import atomic_file
from rlathlon.tracking.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

# MLflow reads these as it is imported. The empty URI stops it fetching a model catalogue.
QUIET_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


def tracking_uri(store: Store) -> str:
    return _sqlite_uri(store.path / "mlflow.db")


def artifact_root(store: Store) -> Path:
    return store.path / "mlflow-artifacts"


def open_client(store: Store) -> "MlflowClient":
    os.environ.update(QUIET_ENVIRONMENT)
    from mlflow import MlflowClient

    logging.getLogger("mlflow.store").setLevel(logging.WARNING)
    with store.lock("mlflow"):
        if not (store.path / "mlflow.db").exists():
            _create_database(store)
    return MlflowClient(tracking_uri(store))


def _create_database(store: Store) -> None:
    """Built aside and then renamed: a database whose migrations were cut short does not open again."""
    with tempfile.TemporaryDirectory(prefix=".mlflow-", dir=store.path) as workshop:
        database = Path(workshop) / "mlflow.db"
        _write_empty_database(database)
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute("UPDATE experiments SET artifact_location = ?", [artifact_root(store).as_uri()])
        database.replace(store.path / "mlflow.db")


def _write_empty_database(database: Path) -> None:
    """MLflow's migrations take seconds, so their result is kept in the user's cache for the next store."""
    import mlflow
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    template = user_cache_path("rlathlon") / f"empty-mlflow-{mlflow.__version__}.db"
    with suppress(OSError):
        shutil.copyfile(template, database)
        return
    SqlAlchemyStore(_sqlite_uri(database), database.parent.as_uri()).engine.dispose()
    with suppress(OSError):  # a home folder that cannot be written only costs time
        template.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(template) as file:
            file.write(database.read_bytes())


def _sqlite_uri(path: Path) -> str:
    # Only what SQLAlchemy would misread is escaped: MLflow also takes the text as a path, to make its folder.
    return "sqlite:///" + "".join(quote(letter) if letter in "%?" else letter for letter in path.as_posix())
