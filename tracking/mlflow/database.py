"""The store's MLflow database."""

import logging
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from platformdirs import user_cache_path

from rlathlon.common.files import built_aside, write_bytes
from rlathlon.tracking.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

# To be set before MLflow is imported.
QUIET_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # or it would fetch a model catalogue
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # its link to a finished run includes the server's password
}
BUSY_SECONDS = 20


def tracking_uri(store: Store) -> str:
    return sqlite_uri(store.path / "mlflow.db")


def artifact_root(store: Store) -> Path:
    return store.path / "mlflow-artifacts"


def prepare_database(store: Store) -> Path:
    """Make it, or bring it up to date with the installed MLflow and with the store's place."""
    database = store.path / "mlflow.db"
    os.environ.update(QUIET_ENVIRONMENT)
    with store.lock("mlflow"):
        if not database.exists():
            _create_database(store)
        elif _schema(database) != _present_schema():
            _migrate_or_rebuild(store)
        _follow_move(store, database)
    return database


def open_client(store: Store) -> "MlflowClient":
    prepare_database(store)
    from mlflow import MlflowClient

    silence_logs()
    client = MlflowClient(tracking_uri(store))
    # MLflow keeps its connections for each URI, and they may lead to a file that has been deleted or replaced since.
    client._tracking_client.store.engine.dispose()
    return client


def _schema(database: Path) -> list[tuple[str]]:
    with closing(sqlite3.connect(database, timeout=BUSY_SECONDS)) as connection:
        return connection.execute("SELECT version_num FROM alembic_version").fetchall()


@cache
def _present_schema() -> list[tuple[str]]:
    with tempfile.TemporaryDirectory() as folder:
        _write_empty_database(database := Path(folder, "mlflow.db"))
        return _schema(database)


def _migrate_or_rebuild(store: Store) -> None:
    """A copy is migrated, which keeps what users have added in MLflow's pages. A newer schema has no way back."""
    database = store.path / "mlflow.db"
    try:
        with built_aside(database) as copy:
            with (
                closing(sqlite3.connect(database, timeout=BUSY_SECONDS)) as old,
                closing(sqlite3.connect(copy)) as new,
            ):
                old.backup(new)
            command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", sqlite_uri(copy)]
            subprocess.run(command, check=True, capture_output=True, cwd=copy.parent)
    except subprocess.CalledProcessError:
        _set_aside(database, "other-schema")
        _create_database(store)


def silence_logs() -> None:
    """They would print a traceback for a failure that is raised too, and that the caller reports in one line."""
    for name in ("mlflow.store", "urllib3.connectionpool"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def set_aside_if_damaged(store: Store) -> Path | None:
    """Where a damaged database has been put. The next `prepare_database` then makes a new one."""
    database = store.path / "mlflow.db"
    with store.lock("mlflow"):
        return None if not database.exists() or _is_sound(database) else _set_aside(database, "damaged")


def _set_aside(database: Path, reason: str) -> Path:
    aside = database.with_name(f"mlflow.db.{reason}-{time.strftime('%Y%m%d-%H%M%S')}")
    for suffix in ("-journal", "-wal", "-shm", ""):  # a new database would take over an old journal
        with suppress(FileNotFoundError):
            Path(f"{database}{suffix}").replace(f"{aside}{suffix}")
    return aside


def _is_sound(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(database, timeout=BUSY_SECONDS)) as connection:
            has_tables = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchall()
            return bool(has_tables) and connection.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return False
        raise


def _create_database(store: Store) -> None:
    """Built aside and then renamed: a database whose migrations were cut short does not open again."""
    for suffix in ("-journal", "-wal", "-shm"):
        (store.path / f"mlflow.db{suffix}").unlink(missing_ok=True)
    with built_aside(store.path / "mlflow.db") as database:
        _write_empty_database(database)
        _follow_move(store, database)


def _follow_move(store: Store, database: Path) -> None:
    """MLflow keeps the places of artifacts as absolute paths. Its first experiment has the root that they share."""
    here = artifact_root(store).as_uri()
    with closing(sqlite3.connect(database, timeout=BUSY_SECONDS)) as connection, connection:
        [(before,)] = connection.execute("SELECT artifact_location FROM experiments WHERE experiment_id = 0")
        if before != here:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:before) + 1) "
                    f"WHERE substr({column}, 1, length(:before)) = :before",
                    {"here": here, "before": before},
                )


def _write_empty_database(database: Path) -> None:
    """MLflow's migrations take seconds, so their result is kept in the user's cache for the next store."""
    template = user_cache_path("rlathlon") / f"empty-mlflow-{metadata.version('mlflow')}.db"
    with suppress(OSError):
        shutil.copyfile(template, database)
        return
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    silence_logs()
    SqlAlchemyStore(sqlite_uri(database), database.parent.as_uri()).engine.dispose()
    with suppress(OSError):  # a home folder that cannot be written only costs time
        template.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(template, database.read_bytes())


def sqlite_uri(path: Path) -> str:
    # Only what SQLAlchemy would misread is escaped: MLflow also takes the text as a path, to make its folder.
    return "sqlite:///" + "".join(quote(letter) if letter in "%?" else letter for letter in path.as_posix())
