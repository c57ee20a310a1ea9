"""Optuna's side of deleting, renaming and merging studies."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rlathlon.tracking.store import Store

if TYPE_CHECKING:
    from optuna.storages import RDBStorage

    from rlathlon.tuning.database import Database

_PICKLED = "cma:optimizer"  # starts the names of the attributes in which Optuna keeps the state of CMA-ES


@dataclass(frozen=True)
class StoredStudies:
    """Optuna is slow to import, and only a study needs it."""

    store: Store
    url: str | None = None

    def require_reachable(self, name: str) -> None:
        if not self._database().was_left_behind(name):
            self._database().require_to_be_that_of(name)

    def delete(self, name: str) -> None:
        with self._storage_with(name) as storage:
            if storage is not None:
                storage.delete_study(storage.get_study_id_from_name(name))

    def rename(self, old: str, new: str) -> None:
        from sqlalchemy import text

        with self._storage_with(old) as storage:
            if storage is not None:  # Optuna itself could only copy it, trial by trial
                with storage.engine.begin() as connection:
                    statement = text("UPDATE studies SET study_name = :new WHERE study_name = :old")
                    connection.execute(statement, {"old": old, "new": new})

    def copy_from(self, other: Store, old: str, new: str) -> None:
        """Without the pickles of CMA-ES, which begins a new generation. A study in another database stays there."""
        import optuna

        from rlathlon.tuning.database import STORE, Database

        database = Database(self.store)
        with tempfile.TemporaryDirectory() as folder:
            for path in other.path.glob("optuna.db*"):  # even reading may write to it
                shutil.copyfile(path, Path(folder, path.name))
            with Database(Store(folder)).open() as theirs:
                if old not in optuna.get_all_study_names(theirs):
                    database.remember_as_left_behind(new)
                    return
                source = optuna.load_study(study_name=old, storage=theirs)
                trials, attributes, directions = source.get_trials(), source.user_attrs, source.directions
        for trial in trials:
            trial.system_attrs = {key: x for key, x in trial.system_attrs.items() if not key.startswith(_PICKLED)}
        self.delete(new)  # what a killed command has left
        database.remember_for(new)
        with database.open() as ours:
            study = optuna.create_study(study_name=new, storage=ours, directions=directions)
            for key, value in (attributes | {STORE: self.store.id}).items():
                study.set_user_attr(key, value)
            study.add_trials(trials)

    def _database(self) -> "Database":
        from rlathlon.tuning.database import Database

        return Database.choose(self.store, self.url)

    @contextmanager
    def _storage_with(self, name: str) -> Iterator["RDBStorage | None"]:
        """None unless it has this store's study of that name."""
        import optuna

        from rlathlon.tuning.database import STORE

        if not (database := self._database()).exists():
            yield None
            return
        with database.open() as storage:
            is_there = name in optuna.get_all_study_names(storage)
            owner = is_there and storage.get_study_user_attrs(storage.get_study_id_from_name(name)).get(STORE)
            yield storage if is_there and (database.url is None or owner == self.store.id) else None
