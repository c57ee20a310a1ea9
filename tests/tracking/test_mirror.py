"""Read back through MLflow's own client."""

import math
import shutil
import subprocess

import pytest

from rlathlon.tracking.background_mirror import BackgroundMirror
from rlathlon.tracking.mlflow_database import open_client
from rlathlon.tracking.mlflow_mirror import Mirror
from rlathlon.tracking.store import Store
from tests.helpers import QUICK_PPO, advance_here, plan_here

SUITE = {
    "name": 'it\'s "x"',
    "tasks": "classic/CartPole",
    "algorithms": QUICK_PPO,
    "steps": 512,
    "evaluation": {"every": 128},
}


def mirrored(store, plan):
    mirror = Mirror(store.create(), plan.manifest)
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
    folder = store.run(spec.id)
    advance_here(spec, store, until=128)
    shutil.copy(folder.checkpoint, "early")
    advance_here(spec, store, until=384)
    assert [run.info.status for run in mirrored(store, plan)] == ["KILLED"]
    shutil.copy("early", folder.checkpoint)  # as after kill -9: MLflow has points from past the checkpoint
    advance_here(spec, store)
    [run] = mirrored(store, plan)
    assert (run.info.status, run.data.tags["resumed"]) == ("FINISHED", "exactly")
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
    with BackgroundMirror(store, store.save_manifest(plan_here(SUITE).manifest)) as mirror:
        mirror.notice("abc")
    assert "not a database" in mirror.failure


def test_a_command_does_not_supersede_the_runs_of_one_that_began_after_it(store):
    first, second = plan_here(SUITE), plan_here(SUITE, {"seeds": [1]})
    with BackgroundMirror(store, store.create().save_manifest(first.manifest)) as mirror:
        both = store.save_manifest(second.manifest, keep_earlier=True)
        for spec in (*second.specs.values(), *first.specs.values()):
            advance_here(spec, store)
        Mirror(store, both).sync_all()
    runs = open_client(store).search_runs([Mirror(store, both).experiment_id])
    assert (mirror.failure, [run.data.tags["algorithm"] for run in runs]) == (None, ["ppo", "ppo"])
