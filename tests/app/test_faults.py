"""Commands that are signalled, killed, doubled or cut off from MLflow."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from benchmarks.local_cluster import free_port
from rlathlon.tracking.mlflow.target import Target
from rlathlon.tracking.mlflow.ui import _wait_until_healthy
from rlathlon.tracking.store import Store
from tests.helpers import (
    QUICK_PPO,
    RLATHLON,
    advance_here,
    curves,
    is_alive,
    mlflow_statuses,
    plan_here,
    rlathlon,
    saved_weights,
    wait_for,
)

pytestmark = pytest.mark.long


@pytest.fixture
def suite(tmp_path):
    def write(*algorithms, **keys):
        entries = [QUICK_PPO | {"id": name} for name in algorithms]
        keys = {"tasks": "classic/CartPole", "algorithms": entries, "steps": 256, "report": False} | keys
        keys["evaluation"] = {"episodes": 1}
        (tmp_path / "s.json").write_text(json.dumps(keys))
        return "s.json"

    (tmp_path / "tests").symlink_to(Path(__file__).parents[1])
    return write


def test_a_run_that_fails_crashes_or_hangs_fails_alone(suite, store):
    names = [f"tests.user_code:{name}" for name in ("Raises", "Segfaults", "Hangs", "CrashesOnce", "LogsOddly")]
    file = suite(*names, timeout="3s", retries=1, checkpoint={"every": 128})
    result = rlathlon("run", file, "--store", store.path, "--jobs", 2, "--json", expect=1)
    rows = json.loads(result.stdout)
    assert [(row["state"], row["score"] is None) for row in rows] == [("failed", True)] * 3 + [("done", False)] * 2
    assert re.fullmatch(r"ZeroDivisionError: on purpose \(.*user_code\.py:\d+\)", rows[0]["error"])
    assert [row["error"] for row in rows[1:3]] == [
        "the worker process was ended by signal 11 (Segmentation fault) (2 attempts)",
        "it made no progress for 3 s, the suite's `timeout` (2 attempts)",
    ]
    assert [store.run(row["id"]).status().attempts for row in rows] == [1, 2, 2, 2, 1]
    assert "CrashesOnce classic/CartPole seed 0: resumed at step 128" in result.stderr
    assert all("in train" in store.run(row["id"]).log.read_text() for row in rows[:3])
    assert not any(psutil.pid_exists(pid) and is_alive(psutil.Process(pid)) for pid in hanging_processes())
    assert mlflow_statuses(store, "s") == ["FAILED"] * 3 + ["FINISHED"] * 2


def hanging_processes():
    return [int(pid) for pid in Path("hanging").read_text().split()] if Path("hanging").exists() else []


def test_a_worker_that_hangs_in_c_does_not_outlive_the_coordinator(suite, store):
    command = [*RLATHLON, "run", suite("tests.user_code:Hangs"), "--store", store.path]
    process = psutil.Popen(command, stderr=subprocess.DEVNULL)
    pids = wait_for(hanging_processes)
    descendants = process.children(recursive=True)
    process.kill()
    process.wait()
    assert set(pids) < {child.pid for child in descendants}
    wait_for(lambda: not any(map(is_alive, descendants)), 30)
    wait_for(lambda: [row.state for row in store.rows_of("s")] == ["interrupted"], 10)  # its threads outlast a process


def test_two_commands_on_one_new_store_train_each_run_once(suite, store):
    command = [*RLATHLON, "run", suite("ppo", seeds=4, steps=30_720), "--store", store.path, "--jobs", "1", "--json"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    (one, first_log), (other, second_log) = (process.communicate(timeout=600) for process in processes)
    assert ([process.returncode for process in processes], one) == ([0, 0], other)
    assert sorted(re.findall(r"seed (\d): started", first_log + second_log)) == list("0123")
    assert "MLflow" not in first_log + second_log
    assert [store.run(row["id"]).status().attempts for row in json.loads(one)] == [1] * 4
    assert mlflow_statuses(store, "s") == ["FINISHED"] * 4


def test_sync_rebuilds_a_damaged_database_and_lost_artifacts(suite, store):
    rlathlon("run", suite("ppo", seeds=2), "--store", store.path)
    (store.path / "mlflow.db").write_bytes(b"rubbish" * 999)
    shutil.rmtree(store.path / "mlflow-artifacts")
    assert "`rlathlon sync` rebuilds it" in rlathlon("ui", "--store", store.path, expect=1).stderr
    result = rlathlon("sync", "--store", store.path)
    assert (result.stdout, "was damaged" in result.stderr) == ("s: 2 runs in MLflow\n", True)
    assert mlflow_statuses(store, "s") == ["FINISHED"] * 2
    assert len(list(store.path.glob("mlflow-artifacts/*/artifacts/model.zip"))) == 2


@contextmanager
def mlflow_server(port):
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///server.db"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        assert _wait_until_healthy(process, port)
        yield
    finally:
        process.terminate()
        process.wait()


def test_a_server_that_is_down_holds_nothing_up_and_is_caught_up(suite, store):
    from mlflow import MlflowClient

    with socket.socket() as reserved:  # bound and not listening: connections are refused
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        address, file = f"http://127.0.0.1:{port}", suite("ppo", seeds=2)
        environment = os.environ | {"MLFLOW_TRACKING_URI": address.replace("//", "//me:secret@")}
        result = rlathlon("run", file, "--store", store.path, "--set", "seeds=1", env=environment)
        assert "MLflow is behind" in result.stderr
        assert "secret" not in result.stderr + result.stdout
        # The lease keeps the second command waiting while the server comes up.
        with store.run(list(plan_here(file).specs)[1]).lease():
            command = [*RLATHLON, "run", file, "--store", store.path, "--tracking-uri", address, "--json"]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            assert any("it will catch up" in line for line in process.stderr)
            reserved.close()
            stack = ExitStack()
            stack.enter_context(mlflow_server(port))
    with stack:
        output, log = process.communicate(timeout=300)
        assert (process.returncode, "behind" in log) == (0, False)
        client = MlflowClient(address)
        runs = client.search_runs([client.get_experiment_by_name("s").experiment_id])
        assert {run.data.tags["run_id"]: run.data.metrics["final/score"] for run in runs} == {
            row["id"]: row["score"] for row in json.loads(output)
        }
        assert "model.zip" in [artifact.path for artifact in client.list_artifacts(runs[0].info.run_id)]
    assert not (store.path / "mlflow.db").exists()


def test_a_copy_that_outlives_its_command_prints_no_password(store, capsys, monkeypatch):
    """Once nobody waits for it, a mirror's thread goes on outside `Target.impatient`."""
    monkeypatch.setenv("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "false")
    with mlflow_server(port := free_port()):
        experiment = Target.choose(store, f"http://me:secret@127.0.0.1:{port}").experiment("s")
        experiment.set_status(experiment.create_run("r", {"seed": "0"}, 1).id, "FINISHED", 2)
        assert [run.status for run in experiment.runs("seed", ["0"])] == ["FINISHED"]
    assert "secret" not in "".join(capsys.readouterr())


def test_a_run_survives_ctrl_c_sigterm_and_kill(store, tmp_path):
    command = [
        "train",
        "ppo",
        "classic/CartPole",
        "--steps",
        "512k",
        "--set",
        "checkpoint.every=10k",
        "--store",
        store.path,
    ]
    [spec] = plan_here({"tasks": "classic/CartPole", "algorithms": "ppo", "steps": "512k"}).specs.values()
    folder = store.run(spec.id)
    for number, code, whom in (
        (signal.SIGINT, 130, "coordinator"),
        (signal.SIGTERM, 143, "all"),
        (signal.SIGKILL, -9, "coordinator"),
        (signal.SIGKILL, -9, "all"),
    ):
        goal = folder.written_status().steps + 25_000
        process = psutil.Popen([*RLATHLON, *command], stderr=subprocess.PIPE, text=True)
        wait_for(lambda goal=goal: folder.written_status().steps > goal)
        wait_for(lambda: (store.path / "mlflow.db").exists())  # on a busy machine, a stop has no time to make it
        assert folder.status().state == "running"
        workers = process.children(recursive=True)
        for target in [process, *workers] if whom == "all" else [process]:
            with suppress(psutil.NoSuchProcess):
                target.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == code
        wait_for(lambda: folder.status().state == "interrupted", 20)
        wait_for(lambda workers=workers: not any(map(is_alive, workers)), 20)
        assert code < 0 or mlflow_statuses(store, "train") == ["KILLED"]

    assert re.search(r"resumed at step [\d,]+, exactly", rlathlon(*command).stderr)
    unbroken = Store(tmp_path / "unbroken")
    advance_here(spec, unbroken)
    assert saved_weights(folder.final.model) == saved_weights(unbroken.run(spec.id).final.model)
    assert curves(folder) == curves(unbroken.run(spec.id))
    assert len(folder.status().resumes) == 4
    assert mlflow_statuses(store, "train") == ["FINISHED"]
