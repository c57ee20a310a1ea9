"""What each format's first release wrote still opens, whole. If this fails, write a migration; never a new archive."""

import json
import tarfile
from pathlib import Path

import pytest

import rlathlon
from rlathlon.tracking.store import FORMAT, Store
from tests.helpers import advance_here, mlflow_statuses, plan_here


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_an_old_store(number):
    with tarfile.open(Path(__file__).with_name(f"format-{number}.tar.xz")) as archive:
        archive.extractall(filter="data")
    then, store = json.loads(Path("results.json").read_text()), Store()
    now = json.loads(rlathlon.results().to_json(orient="records", double_precision=15))
    assert [{key: row[key] for key in then[0]} for row in now] == then

    finished = rlathlon.results("finished")
    assert list(plan_here("finished.json").specs) == finished["id"].tolist()
    for run in finished.itertuples():
        assert rlathlon.evaluate(run.id)["score"] == pytest.approx(run.score, rel=0.01)  # processors round differently
    assert rlathlon.curves("finished")["step"].tolist() == [0, 128, 256] * 4
    assert "Pendulum" in rlathlon.report("finished").read_text("utf-8")

    for spec in plan_here("interrupted.json").specs.values():
        assert advance_here(spec, store)[-1].kind == "done"
        assert [resume["step"] for resume in store.run(spec.id).status().resumes] == [128]
    assert rlathlon.sync("interrupted") == {"interrupted": 4}
    assert mlflow_statuses(store, "interrupted") == mlflow_statuses(store, "finished") == ["FINISHED"] * 4

    trials = rlathlon.tune("study.json", overrides={"trials": 3}, jobs=1, progress=False).trials
    assert [trial.state for trial in trials] == ["complete"] * 3
    assert [trial.score for trial in trials[:2]] == [row["score"] for row in then if row["suite"] == "study"]
