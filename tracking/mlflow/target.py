"""Where runs are mirrored to: the store's own database, or a server or database that the user names."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rlathlon.common.errors import InputError
from rlathlon.common.masking import without_passwords
from rlathlon.tracking.mlflow.api_experiment import ApiExperiment
from rlathlon.tracking.mlflow.database import (
    QUIET_ENVIRONMENT,
    artifact_root,
    open_client,
    prepare_database,
    silence_logs,
    tracking_uri,
)
from rlathlon.tracking.mlflow.experiment import Experiment
from rlathlon.tracking.mlflow.sql_experiment import SqlExperiment
from rlathlon.tracking.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SERVER = re.compile(r"https?://.+|databricks(://.+)?", re.IGNORECASE)
_DATABASE = re.compile(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?://.+")
# With MLflow's own settings, one call to a server that is down takes four minutes to fail.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


@dataclass(frozen=True)
class Target:
    store: Store
    uri: str | None = None  # None for the store's own database

    @classmethod
    def choose(cls, store: Store, uri: str | None = None) -> "Target":
        """`uri`, else MLFLOW_TRACKING_URI, else the store's own, which `uri="store"` asks for too."""
        source = "--tracking-uri" if uri is not None else "MLFLOW_TRACKING_URI"
        uri = (os.environ.get(source, "") if uri is None else uri).strip()
        if uri in ("", "store", tracking_uri(store)):
            return cls(store)
        if not (_SERVER.fullmatch(uri) or _DATABASE.fullmatch(uri)):
            raise InputError(
                f"{source}: '{without_passwords(uri)}' is not an MLflow server or database. "
                "Write it like http://127.0.0.1:5000, or give `--tracking-uri store` for the store's own."
            )
        return cls(store, uri.rstrip("/"))

    def __str__(self) -> str:
        return without_passwords(self.uri or str(self.store.path / "mlflow.db"))

    @property
    def is_server(self) -> bool:
        return self.uri is not None and _SERVER.fullmatch(self.uri) is not None

    @property
    def has_pages(self) -> bool:
        return str(self.uri).lower().startswith(("http://", "https://"))

    @property
    def artifact_location(self) -> str | None:
        """A server has a place of its own."""
        return None if self.is_server else artifact_root(self.store).as_uri()

    def experiment(self, name: str) -> Experiment:
        """It is made, or brought back, if need be."""
        if self.uri is None:
            database = prepare_database(self.store)
            with self.store.lock("mlflow"):
                if (quick := SqlExperiment.open(database, artifact_root(self.store), name)) is not None:
                    return quick
        client = self._client()
        with self.store.lock("mlflow"):
            return ApiExperiment(client, name, self.artifact_location)

    def _client(self) -> "MlflowClient":
        if self.uri is None:
            return open_client(self.store)
        os.environ.update(QUIET_ENVIRONMENT)
        from mlflow import MlflowClient

        silence_logs()
        with self.store.lock("mlflow"):  # a new database must be made by one process
            return MlflowClient(self.uri)

    @contextmanager
    def impatient(self) -> Iterator[None]:
        added = {name: value for name, value in _IMPATIENT.items() if self.is_server and name not in os.environ}
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                os.environ.pop(name, None)
