"""Where studies are kept: the store's optuna.db, or a database that the user names."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.storages import RDBStorage
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from rlathlon.common.errors import InputError, install_hint, one_line
from rlathlon.common.files import built_aside, read_json, write_json
from rlathlon.tracking.mlflow.database import sqlite_uri
from rlathlon.tracking.store import Store

STORE = "store"  # a study's attribute with the id of the store that has its runs
_POSTGRESQL = "postgresql"
_NO_DRIVER = "--storage needs an extra. " + install_hint("'psycopg[binary]'", "postgresql")


@dataclass(frozen=True)
class Database:
    store: Store
    url: URL | None = None

    @classmethod
    def choose(cls, store: Store, given: str | None) -> "Database":
        if given is None or given.strip() in ("", "store"):
            return cls(store)
        with suppress(ArgumentError, ValueError):
            url = make_url(given.strip())
            # With a bare @ in the password, the rest of that would be taken for the host, and shown.
            if url.get_backend_name() in ("postgres", _POSTGRESQL) and given.count("@") <= 1:
                return cls(store, url.set(drivername=f"{_POSTGRESQL}+{url.drivername.partition('+')[2] or _driver()}"))
        raise InputError(
            "--storage: is not a PostgreSQL URL. Write it like postgresql://user@host:5432/database, "
            "with %40 for an @ in a password."
        )

    def __str__(self) -> str:
        """With no password, and the same for every user and driver."""
        if self.url is None:
            return str(self._file)
        where = URL.create(_POSTGRESQL, host=self.url.host, port=self.url.port, database=self.url.database)
        return where.render_as_string()

    @property
    def _file(self) -> Path:
        return self.store.path / "optuna.db"

    def exists(self) -> bool:
        return self.url is not None or self._file.exists()

    def store_id(self) -> str | None:
        return self.store.id if self.store.exists() else None

    def remember_for(self, study: str) -> None:
        self._write_note(study, self._place())

    def remember_as_left_behind(self, study: str) -> None:
        """Of one that was merged without its database."""
        self._write_note(study, None)

    def was_left_behind(self, study: str) -> bool:
        return read_json(self._note(study)) == {"storage": None}  # type: ignore[no-any-return]

    def _write_note(self, study: str, place: str | None) -> None:
        self._note(study).parent.mkdir(parents=True, exist_ok=True)
        write_json(self._note(study), {"storage": place})

    def has(self, study: str) -> bool:
        return read_json(self._note(study)) == {"storage": self._place()}  # type: ignore[no-any-return]

    def require_to_be_that_of(self, study: str) -> None:
        """In another database the study would silently begin again."""
        if self.was_left_behind(study):
            mend = "Go on in the store where it began, or give it another `name`."
            raise InputError(f"the study '{study}' came to this store without its database. {mend}")
        if (noted := read_json(self._note(study))) is not None and not self.has(study):
            mend = f"Give --storage {noted['storage']}, or delete {self._note(study)} if it has moved."
            raise InputError(f"the study '{study}' began in another database. {mend}")

    @contextmanager
    def open(self) -> Iterator[RDBStorage]:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            storage = self._connect()
            try:
                yield storage
            finally:
                storage.remove_session()
                storage.engine.dispose()
        except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            cause = one_line(getattr(error, "orig", None) or error.__cause__ or error, 200)
            raise OSError(f"{self}: cannot be used ({cause}). The runs are safe.") from None

    def _place(self) -> str:
        return "store" if self.url is None else str(self)

    def _note(self, study: str) -> Path:
        return self.store.study_folder(study) / ".storage.json"

    def _connect(self) -> RDBStorage:
        if self.url is not None:
            # Between two trials a connection may lie idle for hours, and be dropped.
            settings = {"pool_pre_ping": True, "connect_args": {"connect_timeout": 20}}
            try:
                return RDBStorage(self.url.render_as_string(hide_password=False), engine_kwargs=settings)
            except ImportError:
                raise InputError(_NO_DRIVER) from None
        with self.store.lock("optuna"):
            if not self._file.exists():
                with built_aside(self._file) as new:
                    RDBStorage(sqlite_uri(new)).engine.dispose()
        return RDBStorage(sqlite_uri(self._file), engine_kwargs={"connect_args": {"timeout": 60}})


def _driver() -> str:
    return next(filter(importlib.util.find_spec, ("psycopg", "psycopg2")), "psycopg")
