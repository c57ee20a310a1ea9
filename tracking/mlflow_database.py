"""The store's MLflow database."""

import logging
import os
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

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
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    workshop = Path(tempfile.mkdtemp(prefix=".mlflow-", dir=store.path))
    try:
        SqlAlchemyStore(_sqlite_uri(workshop / "mlflow.db"), artifact_root(store).as_uri()).engine.dispose()
        (workshop / "mlflow.db").replace(store.path / "mlflow.db")
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


def _sqlite_uri(path: Path) -> str:
    # Only what SQLAlchemy would misread is escaped: MLflow also takes the text as a path, to make its folder.
    return "sqlite:///" + "".join(quote(letter) if letter in "%?" else letter for letter in path.as_posix())
