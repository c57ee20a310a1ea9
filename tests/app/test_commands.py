"""The command line, in processes of its own."""

import json
import os
import pty
import re
import subprocess
import sys
import urllib.request
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import rlathlon as library
from rlathlon.tracking.mlflow.database import open_client
from rlathlon.tracking.store import Store
from tests.helpers import RLATHLON, curves, mlflow_statuses, rlathlon, saved_weights

SUITE = """
name: small
tasks: [classic/CartPole, {id: classic/Pendulum, options: {g: 2.0}, label: "moon [x]"}]
algorithms:
  - {id: ppo, params: &quick {n_envs: 2, n_steps: 64, batch_size: 32}}
  - {id: "mine:Mine", params: *quick}
seeds: 2
steps: 512
evaluation: {episodes: 2}
videos: 1
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with a space")
    (folder / "suite.yaml").write_text(SUITE)
    (folder / "mine.py").write_text("import stable_baselines3\nclass Mine(stable_baselines3.PPO):\n    pass\n")
    result = rlathlon("run", folder / "suite.yaml", "--store", folder / "store", "--jobs", 2, cwd=folder.parent)
    return folder, Store(folder / "store"), result


def test_a_suite_ends_in_a_table_a_status_and_mlflow(finished):
    _, store, result = finished
    assert (
        len(re.findall(r"^(classic/CartPole|moon \[x\]) +(ppo|mine:Mine) +2 .* to ", result.stdout, re.MULTILINE)) == 4
    )
    assert "rlathlon ui --store" in result.stdout
    assert "[8/8]" in result.stderr
    assert "\x1b" not in result.stderr
    rows = json.loads(
        rlathlon("status", "small", "--json", env=os.environ | {"RLATHLON_STORE": str(store.path)}).stdout
    )
    assert [(row["state"], row["steps"]) for row in rows] == [("done", 512)] * 8
    assert all((store.run(row["id"]).path / "model.zip").exists() for row in rows)
    assert library.results("small", store=store.path)[["id", "score"]].values.tolist() == [
        [r["id"], r["score"]] for r in rows
    ]
    assert mlflow_statuses(store, "small") == ["FINISHED"] * 8
    assert (
        json.loads(rlathlon("evaluate", rows[-1]["id"][:8], "--store", store.path, "--json").stdout)["score"]
        == rows[-1]["score"]
    )


def test_a_suite_ends_with_its_report_summaries_and_videos_in_mlflow(finished):
    _, store, result = finished
    client, rows = open_client(store), store.rows_of("small")
    assert f"Report: {store.report_folder('small')}/index.html" in result.stderr
    runs = client.search_runs([client.get_experiment_by_name("small").experiment_id])
    assert Counter(run.data.tags.get("level") for run in runs) == {None: 8, "summary": 4, "report": 1}
    files = {
        run.data.tags.get("run_id", run.info.run_name): {a.path for a in client.list_artifacts(run.info.run_id)}
        for run in runs
    }
    assert {"index.html", "results.csv", "figures", "tables"} < files["report"]
    assert ["video.mp4" in files[row.id] for row in rows] == [True, False] * 4

    assert rlathlon("video", rows[1].id[:8], "--out", "a b/film.GIF", "--store", store.path).stdout == "a b/film.GIF\n"
    [run] = [run for run in runs if run.data.tags.get("run_id") == rows[1].id]
    assert "video.gif" in [artifact.path for artifact in client.list_artifacts(run.info.run_id)]
    assert Path("a b/film.GIF").read_bytes().startswith(b"GIF89a")
    assert rlathlon("report", "small", "--out", "there", "--store", store.path).stdout == "there/index.html\n"


@pytest.mark.long
def test_results_do_not_depend_on_jobs_and_only_a_new_seed_is_run(finished, tmp_path):
    folder, store, _ = finished
    (tmp_path / "script.py").write_text(  # with no __main__ guard
        "import rlathlon\n"
        f"rlathlon.run({str(folder / 'suite.yaml')!r}, jobs=1, overrides={{'seeds': [1], 'videos': 0}})\n"
    )
    subprocess.run([sys.executable, "script.py"], check=True)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/runs/*/*")}
    result = rlathlon("run", folder / "suite.yaml", "--jobs", 1, "--set", "videos=no", "--json")
    assert re.findall(r"seed (\d): started", result.stderr) == ["0"] * 4
    assert {path: path.stat().st_mtime_ns for path in written} == written
    for row in json.loads(result.stdout):
        one, other = Store("runs").run(row["id"]), store.run(row["id"])
        assert (saved_weights(one.final.model), curves(one)) == (saved_weights(other.final.model), curves(other))
    assert "started" not in rlathlon("run", folder / "suite.yaml", "--set", "videos=no").stderr
    assert mlflow_statuses(Store("runs"), "small") == ["FINISHED"] * 8


@pytest.mark.long
def test_ui_serves_the_runs_on_loopback_and_stops_whole(finished):
    process = psutil.Popen([*RLATHLON, "ui", "--store", finished[1].path], stdout=subprocess.PIPE, text=True)
    try:
        line = process.stdout.readline()
        address, experiment = re.fullmatch(
            r"small, \S+: (http://127.0.0.1:\d+)/#/experiments/(\d+)/runs\?\S+\n", line
        ).groups()
        body = json.dumps({"experiment_ids": [experiment], "filter": "tags.state = 'done'"}).encode()
        request = urllib.request.Request(
            f"{address}/api/2.0/mlflow/runs/search", body, {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            assert len(json.load(response)["runs"]) == 8
        children = process.children(recursive=True)
        assert {c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"} == {
            "127.0.0.1"
        }
    finally:
        process.terminate()
    assert process.wait(60) == 143
    assert psutil.wait_procs(children, 30)[1] == [] or all(
        child.status() == "zombie" for child in children if child.is_running()
    )


@pytest.mark.long
def test_a_terminal_gets_bars_and_train_commands_add_up(store):
    library.train("ppo", "classic/CartPole", steps=256, params={"gamma": 0.9}, store=store.path, progress=False)
    ours, theirs = pty.openpty()
    command = [*RLATHLON, "train", "ppo", "classic/CartPole", "--steps", "102400", "--store", store.path]
    process = subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"})
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    assert process.wait() == 0
    assert re.search(r"seed 0 .*━.* \d+% score .* s left", shown.decode())
    assert library.results(store=store.path)["algorithm"].tolist() == ["ppo gamma=0.9", "ppo"]


def test_a_dry_run_writes_nothing(tmp_path):
    result = rlathlon("run", "quickstart", "--dry-run", "--set", "tasks.0.steps=1k")
    assert result.stdout.count("pending") == 60
    assert "its last rollout is cut to" in result.stderr
    assert re.search(r"Estimated CPU time: [1-9].*\nEstimated disk: [1-9]", result.stdout)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run quikstart", "Did you mean 'quickstart'"),
        ("run smoke --set steps", "KEY=VALUE"),
        ("run smoke --set stepz=1", "--set stepz"),
        ("train ppo classic/CartPole --set params.gamma=2", "out of range"),
        ("status", "no store here"),
        ("ui", "no store here"),
        ("sync", "no store here"),
        ("report x --threshold 5", "is not TASK=SCORE"),
        ("video 12 --out x.avi", "neither .mp4 nor .gif"),
        ("run smoke --tracking-uri localhost:5000", "is not an MLflow server"),
        ("describe atari/Pang", "Did you mean 'atari/Pong'"),
        ("describe box2d/LunarLander --set options.gravity=-20", "Check its options"),
        ("list things", "tasks"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments, message, tmp_path):
    result = rlathlon(*arguments.split(), expect=2)
    assert message in result.stderr
    assert (result.stdout, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.parametrize(
    "arguments", ["--help", "list tasks", "list algorithms", "list suites", "list studies", "status"]
)
def test_quick_commands_import_nothing_heavy(arguments, store):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "RLATHLON_STORE": str(store.create().path)}
    imported = set(re.findall(r"\| +(\w+)$", rlathlon(*arguments.split(), env=environment).stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"torch", "mlflow", "numba", "numpy", "gymnasium", "pandas"}


def test_describe_keeps_standard_output_for_its_result():
    described = json.loads(
        rlathlon("describe", "mujoco/HalfCheetah", "--set", "options.ctrl_cost_weight=0.2", "--json").stdout
    )
    assert (described["gymnasium_id"], described["options"]["ctrl_cost_weight"]) == ("HalfCheetah-v5", 0.2)


def test_render_draws_every_step_in_a_window(finished, monkeypatch):
    import pygame

    frames, run_id = [], finished[1].rows_of("small")[0].id
    monkeypatch.setattr(pygame.display, "flip", lambda: frames.append(pygame.display.get_surface().get_size()))
    monkeypatch.setenv("DISPLAY", ":none")  # SDL's dummy driver stands in for the screen
    scored = library.evaluate(run_id, store=finished[1].path, episodes=1, render=True, options={"max_episode_steps": 5})
    assert frames[: 1 + 5] == [(600, 400)] * (1 + scored["lengths"][0])


@pytest.mark.long
def test_doctor_finds_this_installation_sound_and_a_bad_store_not(tmp_path):
    (tmp_path / "file").write_text("")
    findings = json.loads(rlathlon("doctor", "--store", "file", "--json", expect=1).stdout)
    assert [finding["subject"] for finding in findings if finding["verdict"] == "failed"] == ["store"]
    assert {"kernels", "mlflow", "classic", "box2d", "mujoco", "atari"} < {
        f["subject"] for f in findings if f["verdict"] == "ok"
    }


def test_describe_finds_a_module_in_the_current_folder():
    entry = "gymnasium.envs.classic_control:CartPoleEnv"
    Path("lab.py").write_text(f"import gymnasium\ngymnasium.register('Pole-v0', '{entry}')")
    assert "sutton_barto_reward" in rlathlon("describe", "lab:Pole-v0").stdout
