"""Our SQL beside MLflow's own client: the same calls must leave the same rows, in every table, and the same files."""

import math
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from rlathlon.tracking.mlflow import sql_experiment
from rlathlon.tracking.mlflow.api_experiment import ApiExperiment
from rlathlon.tracking.mlflow.database import artifact_root, open_client, prepare_database
from rlathlon.tracking.mlflow.experiment import Point
from rlathlon.tracking.mlflow.sql_experiment import SqlExperiment
from rlathlon.tracking.mlflow.target import Target
from rlathlon.tracking.store import Store

CLOCKS = ("creation_time", "last_update_time", "deleted_time")
CURVE = [Point("a/b", 1 / (step + 3), 1000 - step, step) for step in range(400)]
TIES = [
    Point("t", 2, 5, 1),
    Point("t", 3.0, 5, 1),
    Point("t", 9.0, 4, 1),
    Point("n", math.nan, 1, 0),
    Point("m", -1, 1, 0),
]
LATER = [Point("a/b", 7.0, 2000, 5), Point("t", 1.0, 6, 1), Point("n", 0.0, 1, 0), Point("m", math.nan, 1, 0)]


def use(experiment):
    """Returns MLflow's ids, and all that was read."""
    Path("folder/inner").mkdir(parents=True, exist_ok=True)
    Path("folder/inner/x.txt").write_text("x")
    runs = [experiment.create_run(f"é'{n}", {"kind": "it" if n else "other", "n": str(n)}, 10 + n) for n in range(4)]
    one, two, gone = (run.id for run in runs[1:])
    with experiment.batch():
        experiment.log(one, CURVE + TIES + CURVE[:2], {"p": '"é"', "long": "x" * 7000}, {"a": "", "b": "y" * 9000})
        experiment.log(one, CURVE[-3:] + LATER, {"p": '"é"', "q": "1"}, {"a": "[1]", "c": "3"})
    experiment.delete_tag(one, "c")
    experiment.set_status(one, "KILLED", 77)
    experiment.set_status(one, "RUNNING")
    experiment.set_status(two, "FINISHED", 78)
    experiment.rename(two, "second")
    experiment.delete_run(gone)
    experiment.attach(one, Path("folder"))
    experiment.attach(two, Path("folder/inner/x.txt"))
    found = [*runs, *experiment.runs("kind", ["it"]), *experiment.runs("n", ["0", "3", "9"])]
    read = [
        (r.id, r.name, r.status, r.started, *(sorted(x.items()) for x in (r.tags, r.params, r.metrics))) for r in found
    ]
    return [run.id for run in runs], [*read, *(experiment.history(one, key) for key in ("a/b", "t", "m"))]


def traces_of(store, experiment):
    ids, lines = use(experiment)
    with closing(sqlite3.connect(store.path / "mlflow.db")) as connection:
        connection.row_factory = sqlite3.Row
        for (table,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for row in map(dict, connection.execute(f'SELECT * FROM "{table}"')):
                lines.append([table, row | {key: bool(row[key]) for key in CLOCKS if key in row}])
    root = artifact_root(store)
    lines += [(path.relative_to(root), path.is_file() and path.read_text()) for path in root.rglob("*")]
    texts = [repr(line).replace(root.as_uri(), "root") for line in lines]
    for number, mlflow_id in enumerate(ids):
        texts = [text.replace(mlflow_id, f"run {number}") for text in texts]
    return sorted(texts)


def test_it_leaves_what_mlflows_client_leaves():
    ours, theirs = Store("ours é #1").create(), Store("theirs é #1").create()
    quick = SqlExperiment.open(prepare_database(ours), artifact_root(ours), "it's")
    if quick is None:
        pytest.skip("this MLflow's schema is not known, so its own client is used")
    stock = ApiExperiment(open_client(theirs), "it's", artifact_root(theirs).as_uri())
    assert traces_of(ours, quick) == traces_of(theirs, stock)


def test_mlflows_client_takes_over_for_another_schema_and_for_a_deleted_experiment(store, monkeypatch):
    target = Target(store.create())
    experiment = target.experiment("a")
    assert isinstance(experiment, SqlExperiment)
    run = experiment.create_run("first", {"kind": "it"}, 1)
    experiment.log(run.id, [], {"p": "1"}, {})
    with pytest.raises(ValueError, match="cannot be changed"):
        experiment.log(run.id, [], {"p": "2"}, {})
    open_client(store).delete_experiment(experiment.id)
    with pytest.raises(ValueError, match="deleted"):
        experiment.create_run("second", {}, 1)
    assert [found.id for found in target.experiment("a").runs("kind", ["it"])] == [run.id]
    monkeypatch.setattr(sql_experiment, "KNOWN_SCHEMAS", ())
    assert isinstance(target.experiment("a"), ApiExperiment)


def test_it_needs_no_import_of_mlflow(store):
    prepare_database(Store("earlier").create())
    imports = (
        "import sys; from rlathlon.tracking.mlflow.mirror import Target; from rlathlon.tracking.store import Store"
    )
    check = "Target(Store(sys.argv[1]).create()).experiment('a'); assert 'mlflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"{imports}; {check}", store.path], check=True)
