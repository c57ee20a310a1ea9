"""All that the first release could store still opens and goes on. If this fails, write a migration."""

import json
import math
import tarfile
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3.common.save_util import load_from_zip_file

import rlathlon
from rlathlon.algorithms import DARC, OMPO
from rlathlon.common.inputs.imports import searching
from rlathlon.tracking.store import Store
from tests.helpers import advance_here, assert_checkpoints_name_no_module, flat_weights, plan_here, saved_weights
from tests.stores.write_wide_store import CASES, STUDIES

SUITES = [pytest.param(name, marks=pytest.mark.torcs) if name == "torcs" else name for name in CASES]
# The changelog's steps for the defaults that have changed.
UPGRADES = {
    "offline": {"algorithms.learner.params.data.constraint": "none"},
    "coach": {"algorithms.learner.params.coach.predicts": "endings"},
}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    with tarfile.open(Path(__file__).with_name("format-1-wide.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(autouse=True)
def _in_the_archive(unpacked, monkeypatch):
    monkeypatch.chdir(unpacked)
    with searching(unpacked):
        yield


def stored_rows(store, suite):
    return [row for row in json.loads(Path(f"{store}.json").read_text()) if row["suite"] == suite]


def test_every_finished_run_keeps_its_row():
    then = json.loads(Path("finished.json").read_text())
    now = json.loads(rlathlon.results(store="finished").to_json(orient="records", double_precision=15))
    assert [{key: row[key] for key in then[0]} for row in now] == then


@pytest.mark.parametrize("name", SUITES)
@pytest.mark.long
def test_a_finished_suite_is_done_and_an_interrupted_one_goes_on(name):
    finished, interrupted, then = Store("finished"), Store("interrupted"), stored_rows("finished", f"suite-{name}")
    plan = plan_here(f"suite-{name}.json", UPGRADES.get(name), finished)
    assert (list(plan.specs) == [row["id"] for row in then]) == (name != "overshooting")
    learner = then[-1]
    assert rlathlon.evaluate(learner["id"], store="finished")["score"] == pytest.approx(learner["score"], rel=0.01)

    *_, spec = plan_here(f"suite-{name}.json", UPGRADES.get(name), interrupted).specs.values()
    paused = advance_here(spec, interrupted, until=160)[-1]
    assert_checkpoints_name_no_module(interrupted.run(spec.id), paused.steps)
    assert advance_here(spec, interrupted)[-1].kind == "done"
    status = interrupted.run(spec.id).status()
    left_at = stored_rows("interrupted", f"suite-{name}")[-1]["steps"]
    assert [resume["step"] for resume in status.resumes] == [left_at, paused.steps]
    assert status.steps == 256
    if name not in NOT_EXACT:
        resumed, unbroken = (flat_weights(store.run(spec.id).final.model) for store in (interrupted, finished))
        np.testing.assert_allclose(resumed, unbroken, atol=2e-5, rtol=1e-4)


# ARS draws its perturbations before it is saved. The last rollout of the other used to pass the budget.
# gSDE, HER and pictures were not compiled then, and drew their random numbers from other generators.
NOT_EXACT = ("sb3-ars", "overshooting", "ppo-sde", "sac-her", "atari", "atari-replay")


@pytest.mark.long
@pytest.mark.parametrize("name", STUDIES)
def test_a_half_finished_study_goes_on(name):
    before = Store("interrupted").manifest(f"study-{name}").study.trials
    assert [trial.state == "running" for trial in before] == [False, False, True]
    trials = rlathlon.tune(f"study-{name}.json", "interrupted", jobs=1, progress=False).trials
    assert trials[:2] == before[:2]
    assert trials[2].settings == before[2].settings
    assert len(trials) == 4
    assert all(trial.state == "pruned" or math.isfinite(trial.score) for trial in trials)


@pytest.mark.parametrize(("name", "kind"), [("ompo", OMPO), ("darc", DARC)])
def test_a_class_loads_the_zip_that_it_wrote_then(name, kind):
    path = Store("finished").run(stored_rows("finished", f"suite-{name}")[-1]["id"]).final.model
    kind.load(path).save("again.zip")
    assert saved_weights("again.zip") == saved_weights(path)
    assert load_from_zip_file("again.zip")[0]["policy_class"].__module__ == "rlathlon.algorithms"
