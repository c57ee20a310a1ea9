"""Read back through MLflow's own client."""

import json
import math
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from unittest import mock

import gymnasium
import pytest

import rlathlon
from rlathlon.common.masking import without_passwords
from rlathlon.tracking.mlflow.background import BackgroundMirror
from rlathlon.tracking.mlflow.database import open_client
from rlathlon.tracking.mlflow.mirror import Mirror
from rlathlon.tracking.mlflow.sql_experiment import SqlExperiment
from rlathlon.tracking.mlflow.target import Target
from rlathlon.tracking.store import Store
from tests.helpers import QUICK_PPO, advance_here, kill_at, plan_here

SUITE = {
    "name": 'it\'s "x"',
    "tasks": "classic/CartPole",
    "algorithms": QUICK_PPO,
    "steps": 512,
    "evaluation": {"every": 128},
    "checkpoint": {"every": 256},
}


def mirrored(store, plan):
    mirror = Mirror(Target(store.create()), plan.manifest)
    mirror.sync_all()
    return open_client(store).search_runs([mirror.experiment_id], order_by=["start_time"])


def history(store, run, key):
    return [(point.step, point.value) for point in open_client(store).get_metric_history(run.info.run_id, key)]


@pytest.mark.parametrize("folder_name", ["störe 100% #1?"])
def test_a_run_with_all_that_it_needs(folder_name, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "start"], check=True)
    store, plan = (
        Store(tmp_path / folder_name),
        plan_here(SUITE | {"algorithms": QUICK_PPO | {"id": "tests.user_code:LogsOddly"}}),
    )
    [spec] = plan.specs.values()
    assert mirrored(store, plan) == []
    score = advance_here(spec, store)[-1].score
    [run] = mirrored(store, plan)

    assert open_client(store).get_experiment(run.info.experiment_id).name == SUITE["name"]
    assert (run.info.status, run.data.metrics["final/score"]) == ("FINISHED", score)
    commit = subprocess.run([*git, "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()
    tags = {"task": "classic/CartPole", "algorithm": "tests.user_code:LogsOddly", "seed": "0", "backend": "compiled"}
    assert run.data.tags.items() >= (tags | {"mlflow.source.git.commit": commit, "protocol.time_limit": "500"}).items()
    assert {"version.torch", "protocol.versions.gymnasium"} < run.data.tags.keys()
    assert run.data.params.items() >= {"n_steps": "64", "gamma": "0.99", "steps": "512"}.items()
    journal = [(r.step, r.metrics["eval/score"]) for r in store.run(spec.id).journal.records() if r.kind == "eval"]
    assert history(store, run, "eval/score") == journal
    assert math.isnan(run.data.metrics["odd/_a_b__1/_/_"])
    model = open_client(store).download_artifacts(run.info.run_id, "model.zip", str(tmp_path / ".git"))
    assert open(model, "rb").read() == store.run(spec.id).final.model.read_bytes()  # noqa: PTH123, SIM115
    assert {path.name for path in tmp_path.iterdir()} == {".git", folder_name}


def test_status_and_curves_stay_true_through_a_rollback_a_new_score_and_new_settings(store):
    plan = plan_here(SUITE)
    [spec] = plan.specs.values()
    kill_at(448, spec, store)
    [killed] = mirrored(store, plan)
    assert (killed.info.status, history(store, killed, "eval/score")[-1][0]) == ("KILLED", 384)
    advance_here(spec, store)
    [run] = mirrored(store, plan)
    assert (run.info.run_id, run.info.status, run.data.tags["resumed"]) == (killed.info.run_id, "FINISHED", "exactly")
    assert [step for step, _ in history(store, run, "eval/score")] == [0, 128, 256, 384, 512]
    assert [step for step, _ in history(store, run, "train/loss")] == list(range(64, 513, 64))

    rescored = plan_here(SUITE, {"evaluation.episodes": 3})
    score = advance_here(rescored.specs[spec.id], store)[-1].score
    assert score != run.data.metrics["final/score"]
    assert [run.data.metrics["final/score"] for run in mirrored(store, rescored)] == [score]

    changed = plan_here(SUITE, {"algorithms.0.params.gamma": 0.5})
    advance_here(*changed.specs.values(), store)
    assert [run.data.tags["algorithm"] == "ppo" for run in mirrored(store, changed)] == [False, True]
    assert [run.data.tags["algorithm"] == "ppo" for run in mirrored(store, plan)] == [True, False]


def test_a_broken_database_is_reported_and_raises_nothing(store):
    (store.create().path / "mlflow.db").write_text("this is no database" * 100)
    with BackgroundMirror(Target(store), store.save_manifest(plan_here(SUITE).manifest).name) as mirror:
        mirror.notice("abc")
    assert "not a database" in mirror.failure


def test_a_command_does_not_supersede_the_runs_of_one_that_began_after_it(store):
    first, second = plan_here(SUITE), plan_here(SUITE, {"seeds": [1]})
    with BackgroundMirror(Target(store), store.create().save_manifest(first.manifest).name) as mirror:
        both = store.save_manifest(second.manifest, keep_earlier=True)
        for spec in (*second.specs.values(), *first.specs.values()):
            advance_here(spec, store)
        Mirror(Target(store), both).sync_all()
    runs = open_client(store).search_runs([Mirror(Target(store), both).experiment_id])
    assert (mirror.failure, [run.data.tags["algorithm"] for run in runs]) == (None, ["ppo", "ppo"])


def assert_mirrors_the_journal(store, run):
    records = store.run(run.data.tags["run_id"]).journal.records()
    for key in ("eval/score", "train/loss", "rollout/ep_rew_mean", "eval/info/luck"):
        assert sorted(history(store, run, key)) == [(r.step, r.metrics[key]) for r in records if key in r.metrics]
    assert (run.info.status, len(history(store, run, "final/score"))) == ("FINISHED", 1)


def test_a_resume_that_is_not_exact_leaves_no_stale_point(store):
    plan = plan_here(SUITE | {"tasks": {"id": "tests.user_code:Goal-v0", "options": {"own_generator": True}}})
    kill_at(448, *plan.specs.values(), store)
    [killed] = mirrored(store, plan)
    advance_here(*plan.specs.values(), store)
    [run] = mirrored(store, plan)
    assert (run.info.run_id, run.data.tags["resumed"]) == (killed.info.run_id, "inexactly")
    assert_mirrors_the_journal(store, run)


def test_curves_that_a_run_takes_back_go_from_mlflow(store):
    plan, sparser = plan_here(SUITE), plan_here(SUITE, {"evaluation.every": 256})
    kill_at(448, *plan.specs.values(), store)
    mirrored(store, plan)
    advance_here(*sparser.specs.values(), store)
    [run] = mirrored(store, sparser)
    assert_mirrors_the_journal(store, run)

    shutil.rmtree(store.path / "runs")
    advance_here(*plan.specs.values(), store)
    [run] = mirrored(store, plan)
    assert_mirrors_the_journal(store, run)


@pytest.mark.parametrize("failing", range(6))
def test_a_copy_that_is_cut_short_doubles_nothing(failing, store):
    plan, log = plan_here(SUITE), SqlExperiment.log
    calls = iter(range(99))

    def log_and_fail(*arguments, **keywords):
        log(*arguments, **keywords)
        if next(calls) == failing:
            raise ConnectionError

    with mock.patch.object(SqlExperiment, "log", log_and_fail):
        kill_at(448, *plan.specs.values(), store)
        for _ in range(2):
            with suppress(ConnectionError):
                mirrored(store, plan)
            advance_here(*plan.specs.values(), store)
    assert next(calls) > failing
    [run] = mirrored(store, plan)
    assert_mirrors_the_journal(store, run)


def test_a_moved_project_keeps_its_artifacts_and_its_files(tmp_path):
    robot = Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml"
    (tmp_path / "old").mkdir()
    shutil.copy(robot, "old/robot.xml")
    task = {"id": "mujoco/Hopper", "options": {"xml_file": "robot.xml"}}
    Path("old/suite.json").write_text(json.dumps(SUITE | {"tasks": task, "steps": 64}))
    plan, store = plan_here("old/suite.json"), Store("old/runs").create()
    [spec] = plan.specs.values()
    score = advance_here(spec, store)[-1].score
    mirrored(store, plan)
    Path("old").rename("new é")

    store, later = Store("new é/runs"), plan_here("new é/suite.json", {"seeds": 2})
    advance_here(list(later.specs.values())[1], store)
    runs = mirrored(store, later)
    assert len(runs) == 2
    for run in runs:
        copy = open_client(store).download_artifacts(run.info.run_id, "model.zip", str(tmp_path))
        assert Path(copy).read_bytes() == store.run(run.data.tags["run_id"]).final.model.read_bytes()
    assert rlathlon.evaluate(spec.id, store=store.path)["score"] == score
    assert not Path("old").exists()


def test_stores_that_share_a_database_leave_each_other_alone(tmp_path):
    shared = Store("shared").create()
    client = open_client(shared)
    for seed in (0, 1):
        store, plan = Store(str(seed)).create(), plan_here(SUITE, {"seeds": [seed], "steps": 64})
        store.save_manifest(plan.manifest)
        advance_here(*plan.specs.values(), store)
        assert rlathlon.sync(store=store.path, tracking_uri=f"sqlite:///{shared.path}/mlflow.db") == {SUITE["name"]: 1}
    runs = client.search_runs([client.get_experiment_by_name(SUITE["name"]).experiment_id])
    assert sorted((run.data.tags["seed"], run.data.tags["algorithm"]) for run in runs) == [("0", "ppo"), ("1", "ppo")]


def test_passwords_stay_out_of_messages():
    text = "at postgresql://me:p@ss/w@db.example/x?password=abc&y=1 and http://127.0.0.1:5000/a"
    assert without_passwords(text) == "at postgresql://me:***@db.example/x?password=***&y=1 and http://127.0.0.1:5000/a"
