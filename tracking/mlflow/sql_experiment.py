"""An experiment in the store's own database, written with plain SQL to the rows that MLflow's client would write.

That client takes seconds to import, and commits half a dozen times for each run, which is more than a short run costs.
"""

import json
import math
import secrets
import shutil
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from rlathlon.tracking.mlflow.database import BUSY_SECONDS
from rlathlon.tracking.mlflow.experiment import PAGE_RUNS, Point, Run, Texts
from rlathlon.tracking.mlflow.values import milliseconds

# Add one only when tests/tracking/mlflow/test_sql_experiment.py passes with it.
KNOWN_SCHEMAS = ("f4a9b2c7d1e6",)
_NAME_TAG, _LONGEST_PARAM, _LONGEST_TAG = "mlflow.runName", 6000, 8000
# Python gives up the GIL for each row that goes in or out, and a busy coordinator is slow to hand it back. So a
# statement writes many rows, and a run is read as one.
_ROWS_PER_STATEMENT = 150
_CACHE_KILOBYTES = 32_000  # a batch that outgrows the cache locks readers out until its end
_READ_RUNS = """
    SELECT run_uuid, name, status, start_time,
        (SELECT json_group_object(key, value) FROM tags WHERE run_uuid = runs.run_uuid),
        (SELECT json_group_object(key, value) FROM params WHERE run_uuid = runs.run_uuid),
        (SELECT json_group_object(key, CASE WHEN is_nan THEN 'nan' ELSE quote(value) END)
            FROM latest_metrics WHERE run_uuid = runs.run_uuid)
    FROM runs WHERE run_uuid IN (SELECT value FROM json_each(?)) ORDER BY start_time DESC, run_uuid"""
_FIND_RUNS = """
    SELECT run_uuid FROM tags CROSS JOIN runs USING (run_uuid)
    WHERE key = ? AND value IN (SELECT value FROM json_each(?)) AND experiment_id = ? AND lifecycle_stage = 'active'
    ORDER BY start_time DESC, run_uuid"""
_CREATE_RUN = """
    INSERT INTO runs (run_uuid, name, start_time, artifact_uri, experiment_id,
        status, lifecycle_stage, user_id, source_type, source_name, source_version, entry_point_name)
    SELECT ?, ?, ?, ?, experiment_id, 'RUNNING', 'active', 'unknown', 'UNKNOWN', '', '', ''
    FROM experiments WHERE experiment_id = ? AND lifecycle_stage = 'active'"""
_POINT = "(run_uuid, key, step, timestamp, value, is_nan)"
_IF_LATER = """
    ON CONFLICT (key, run_uuid) DO UPDATE
    SET (step, timestamp, value, is_nan) = (excluded.step, excluded.timestamp, excluded.value, excluded.is_nan)
    WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)"""


class SqlExperiment:
    runs_per_batch = 50  # MLflow's pages may have to wait for a batch

    def __init__(self, database: Path, artifacts: Path, experiment_id: str) -> None:
        self._database, self._artifacts, self.id = database, artifacts, experiment_id
        self._connection: sqlite3.Connection | None = None

    @classmethod
    def open(cls, database: Path, artifacts: Path, name: str) -> Self | None:
        """Call it under the store's lock. None where only MLflow's client knows what to do."""
        usual = artifacts.as_uri(), "active"
        with closing(_connect(database)) as connection, connection:
            [(schema,)] = connection.execute("SELECT version_num FROM alembic_version")
            if schema not in KNOWN_SCHEMAS:
                return None
            columns = "artifact_location, lifecycle_stage"
            find = f"SELECT experiment_id, {columns} FROM experiments WHERE workspace = 'default' AND name = ?"
            if not connection.execute(find, [name]).fetchall():
                create = f"INSERT INTO experiments (name, {columns}, creation_time, last_update_time)"
                connection.execute(f"{create} VALUES (?, ?, ?, ?, ?)", [name, *usual, now := milliseconds(None), now])
            [found] = connection.execute(find, [name])
        return cls(database, artifacts, str(found[0])) if found[1:] == usual else None

    @contextmanager
    def batch(self) -> Iterator[sqlite3.Connection]:
        if self._connection is not None:
            yield self._connection
            return
        with closing(_connect(self._database)) as connection:
            connection.execute(f"PRAGMA cache_size = -{_CACHE_KILOBYTES}")
            self._connection = connection
            try:
                yield connection
            except (sqlite3.Error, KeyboardInterrupt):
                connection.rollback()
                raise
            finally:  # one run with a damaged file does not hold back those before it
                self._connection = None
                connection.commit()

    def runs(self, tag: str, values: Collection[str]) -> Iterator[Run]:
        ids = self.run_ids(tag, values)
        for start in range(0, len(ids), PAGE_RUNS):
            page = self._execute(_READ_RUNS, json.dumps(ids[start : start + PAGE_RUNS]))
            for mlflow_id, name, status, started, tags, params, metrics in page:
                latest = {key: float(text) for key, text in json.loads(metrics).items()}
                yield Run(mlflow_id, name, status, started, json.loads(tags), json.loads(params), latest)

    def run_ids(self, tag: str, values: Collection[str]) -> list[str]:
        return [mlflow_id for (mlflow_id,) in self._execute(_FIND_RUNS, tag, json.dumps(list(values)), self.id)]

    def run_count(self) -> int:
        query = "SELECT count(*) FROM runs WHERE experiment_id = ? AND lifecycle_stage = 'active'"
        return int(self._execute(query, self.id)[0][0])

    def own_tags(self) -> Texts:
        return dict(self._execute("SELECT key, value FROM experiment_tags WHERE experiment_id = ?", self.id))

    def set_own_tags(self, tags: Texts) -> None:
        replacing = "ON CONFLICT (key, experiment_id) DO UPDATE SET value = excluded.value"
        self._insert(
            "experiment_tags (experiment_id, key, value)", [(self.id, *tag) for tag in tags.items()], replacing
        )

    def take_name(self, name: str) -> bool:
        update = "UPDATE OR IGNORE experiments SET name = ?, last_update_time = ? WHERE experiment_id = ?"
        with self.batch() as connection:
            return connection.execute(update, [name, milliseconds(None), self.id]).rowcount > 0

    def delete(self) -> None:
        update = "UPDATE experiments SET lifecycle_stage = 'deleted', last_update_time = ? WHERE experiment_id = ?"
        self._execute(update, milliseconds(None), self.id)

    def history(self, mlflow_id: str, key: str) -> list[Point]:
        query = "SELECT value, is_nan, timestamp, step FROM metrics WHERE run_uuid = ? AND key = ?"
        rows = self._execute(f"{query} ORDER BY timestamp, step, value", mlflow_id, key)
        return [Point(key, math.nan if is_nan else value, time, step) for value, is_nan, time, step in rows]

    def create_run(self, name: str, tags: Texts, started: int) -> Run:
        # Ids that rise keep a batch's rows together in each index, so that far fewer pages are written.
        mlflow_id, tags = f"{milliseconds(None):012x}{secrets.token_hex(10)}", {**tags, _NAME_TAG: name}
        place = self._folder(mlflow_id).as_uri()
        with self.batch() as connection:
            if not connection.execute(_CREATE_RUN, [mlflow_id, name, started, place, self.id]).rowcount:
                raise ValueError("the experiment has been deleted")
            self.log(mlflow_id, [], {}, tags)
        return Run(mlflow_id, name, "RUNNING", started, tags, {}, {})

    def log(self, mlflow_id: str, points: Sequence[Point], params: Texts, tags: Texts) -> None:
        rows, latest = [], dict[str, tuple[Any, ...]]()
        for key, value, timestamp, step in points:
            is_nan = math.isnan(value)
            rows.append(row := (mlflow_id, key, step, timestamp, 0.0 if is_nan else float(value), is_nan))
            if key not in latest or row[:-1] > latest[key][:-1]:
                latest[key] = row
        with self.batch():
            self._log_params(mlflow_id, {key: value[:_LONGEST_PARAM] for key, value in params.items()})
            self._insert(f"metrics {_POINT}", rows, "ON CONFLICT DO NOTHING")
            self._insert(f"latest_metrics {_POINT}", list(latest.values()), _IF_LATER)
            texts = [(mlflow_id, key, value[:_LONGEST_TAG]) for key, value in tags.items()]
            replacing = "ON CONFLICT (key, run_uuid) DO UPDATE SET value = excluded.value"
            self._insert("tags (run_uuid, key, value)", texts, replacing)

    def _log_params(self, mlflow_id: str, params: Texts) -> None:
        known = dict(self._execute("SELECT key, value FROM params WHERE run_uuid = ?", mlflow_id)) if params else {}
        if changed := [key for key, value in params.items() if known.get(key, value) != value]:
            raise ValueError(f"the param {changed[0]} of its run {mlflow_id} cannot be changed")
        self._insert("params (run_uuid, key, value)", [(mlflow_id, k, v) for k, v in params.items() if k not in known])

    def rename(self, mlflow_id: str, name: str) -> None:
        with self.batch():
            self._execute("UPDATE runs SET name = ? WHERE run_uuid = ?", name, mlflow_id)
            self.log(mlflow_id, [], {}, {_NAME_TAG: name})

    def set_status(self, mlflow_id: str, status: str, ended: int | None = None) -> None:
        update = "UPDATE runs SET status = ?, end_time = coalesce(?, end_time) WHERE run_uuid = ?"
        self._execute(update, status, ended, mlflow_id)

    def delete_tag(self, mlflow_id: str, key: str) -> None:
        self._execute("DELETE FROM tags WHERE run_uuid = ? AND key = ?", mlflow_id, key)

    def delete_run(self, mlflow_id: str) -> None:
        update = "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?"
        self._execute(update, milliseconds(None), mlflow_id)

    def attach(self, mlflow_id: str, path: Path) -> None:
        (folder := self._folder(mlflow_id)).mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.copytree(path, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
        else:  # copied beside the folder, so that nobody downloads half a file
            Path(shutil.copyfile(path, folder.with_name(".partial"))).replace(folder / path.name)

    def _folder(self, mlflow_id: str) -> Path:
        return self._artifacts / mlflow_id / "artifacts"

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with self.batch() as connection:
            return connection.execute(statement, values).fetchall()

    def _insert(self, table: str, rows: Sequence[tuple[Any, ...]], on_conflict: str = "") -> None:
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            some = rows[start : start + _ROWS_PER_STATEMENT]
            marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
            values = [value for row in some for value in row]
            self._execute(f"INSERT INTO {table} VALUES {marks} {on_conflict}", *values)


def _connect(database: Path) -> sqlite3.Connection:
    """For one batch, because the file may be replaced between two. One that is gone must not come back empty."""
    return sqlite3.connect(f"{database.as_uri()}?mode=rw", timeout=BUSY_SECONDS, uri=True)
