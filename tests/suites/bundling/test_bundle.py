"""A bundle gives the same report and the same runs elsewhere, and does not say who made it."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import rlathlon
from rlathlon.suites.bundling.anonymity import Anonymiser
from rlathlon.suites.bundling.rebuilding import Rebuilt
from rlathlon.tracking.store import Store
from tests.helpers import QUICK_PPO, plan_here, run_here
from tests.helpers import rlathlon as command

ENVIRONMENT = """
import pathlib, gymnasium as gym
from gymnasium.envs.classic_control import PendulumEnv

class Heavy(PendulumEnv):
    def __init__(self, table, api_token, host, render_mode=None):
        beside = pathlib.Path(__file__).with_name("gravity.txt")
        super().__init__(g=float(beside.read_text()) + float(pathlib.Path(table).read_text()))

gym.register("Heavy-v0", Heavy, max_episode_steps=20)
"""
SMALL = {"seeds": 2, "steps": 64, "evaluation": {"every": 64, "episodes": 1}}


@pytest.fixture
def as_ada(monkeypatch):
    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.setattr("socket.gethostname", lambda: "node17.lab.example")


def all_bytes(path):
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            yield name.encode()
            yield from all_bytes(archive.open(name)) if name.endswith(".zip") else [archive.read(name)]


@pytest.mark.long
def test_a_users_code_and_files_travel_and_nothing_else_does(as_ada, tmp_path):
    (project := tmp_path / "ada" / "paper").mkdir(parents=True)
    (project / "heavy.py").write_text(ENVIRONMENT)
    (project / "gravity.txt").write_text("4")
    (project / "notes.txt").write_text("not read by any run")
    (outside := tmp_path / "ada" / "table.txt").write_text("2")
    options = {"table": str(outside), "api_token": "swordfish-1234", "host": "localhost"}
    tasks = [{"id": "heavy:Heavy-v0", "options": options}, "classic/CartPole"]
    (project / "suite.json").write_text(json.dumps(SMALL | {"tasks": tasks, "algorithms": ["a2c", QUICK_PPO]}))
    git = ["git", "-c", "user.name=x", "-c", "user.email=x@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "x"]):
        subprocess.run([*git, *arguments], cwd=project, check=True, capture_output=True)
    commit = subprocess.run([*git, "rev-parse", "HEAD"], cwd=project, capture_output=True).stdout.strip()
    own = rlathlon.run(project / "suite.json", jobs=1, progress=False)
    written = rlathlon.bundle("suite", "out.zip", models=True)
    assert (written["files"], written["warnings"]) == (["files/1/table.txt", "gravity.txt", "heavy.py"], [])
    for private in (b"/ada/", b"swordfish", str(tmp_path).encode(), b"node17", commit):
        assert not any(private in content for content in all_bytes("out.zip")), private

    (project / "heavy.py").write_text(ENVIRONMENT + "# by Ada\n")
    with pytest.raises(rlathlon.InputError, match=r"heavy.py:11: holds 'Ada'"):
        rlathlon.bundle("suite", "never.zip")
    (project / "gravity.txt").write_text("5")
    assert (
        "does NOT give 4 of these runs"
        in rlathlon.bundle("suite", "never.zip", allow="ada", dry_run=True)["warnings"][0]
    )
    assert not Path("never.zip").exists()

    shutil.rmtree(tmp_path / "ada")
    shutil.unpack_archive("out.zip", "review")
    command("report", "suite", "--store", "runs", "--out", "checked", cwd="review")
    for name in ("index.html", "results.csv", "tables/main.tex"):
        assert Path("review/checked", name).read_bytes() == Path("review/report", name).read_bytes()
    for name in ("scores", "differences", "aggregates"):
        assert (
            Path(f"review/checked/tables/{name}.csv").read_bytes()
            == (Store().report_folder("suite") / f"tables/{name}.csv").read_bytes()
        )
    assert rlathlon.evaluate(own["id"][2], store="review/runs")["score"] == own["score"][2]
    environment = os.environ | {"API_TOKEN": "swordfish-1234"}
    again = json.loads(
        command("run", "suite.yaml", "--store", "repeated", "--json", "-j", 1, cwd="review", env=environment).stdout
    )
    assert [(row["id"], row["score"]) for row in again] == list(zip(own["id"], own["score"], strict=True))
    rlathlon.merge("out.zip", "third")
    assert rlathlon.results("suite", "third")["score"].tolist() == own["score"].tolist()


@pytest.mark.long
def test_the_rebuilt_suite_has_the_same_runs_and_the_same_design(store):
    Path("zoo.yml").write_text(
        "CartPole-v1: {n_timesteps: 32, n_steps: 8}\nPendulum-v1: {n_timesteps: 48, n_steps: 16}"
    )
    swept = {
        "id": "a2c",
        "params": {"ent_coef": 0.1},
        "sweep": {"policy_kwargs.net_arch": [[8], [4]]},
        "ablate": {"ent_coef": 0},
    }
    pupil = {"id": "a2c", "label": "pupil", "zoo": "zoo.yml", "params": {"start_from": "zoo"}}
    suite = SMALL | {
        "seeds": [7],
        "tasks": ["classic/CartPole", {"id": "classic/Pendulum", "sweep": {"g": [2, 5]}, "grid": {"g": [1, 3]}}],
        "algorithms": [swept, {"id": "a2c", "label": "zoo", "zoo": "zoo.yml"}, pupil],
        "report": {"baseline": "zoo"},
    }
    run_here(suite, store)
    stored = store.manifest("suite")
    rebuilt = Rebuilt(store, stored).suite(with_design=True)
    Path("zoo.yml").unlink()
    again = plan_here(rebuilt, store=store).manifest
    assert [(m.id, m.task, m.algorithm, m.score_key) for m in again.members] == [
        (m.id, m.task, m.algorithm, m.score_key) for m in stored.members
    ]
    assert (again.design.algorithms, again.design.tasks, again.design.presentation) == (
        stored.design.algorithms,
        stored.design.tasks,
        stored.design.presentation,
    )
    assert {member.preset for member in again.members} == {None}


def test_what_rlathlon_recorded_is_rewritten(as_ada):
    anonymiser = Anonymiser({"/home/ada/paper": "<project>"}, {"swordfish"}, ())
    given = {
        "options": {
            "file": "/home/ada/paper/a/b.xml",
            "address": ["gpu3.lab.example:9000", 9001],
            "task": "classic/CartPole",
        },
        "read": {":/data/ada/levels.txt": "abc", "suite:/": None},
        "error": "ada on node17: 10.1.2.3:9000 or http://lab.example/x with swordfish (/opt/ada/env.py:12)",
    }
    assert anonymiser.data(given) == {
        "options": {"file": "<project>/a/b.xml", "address": ["localhost:9000", 9001], "task": "classic/CartPole"},
        "read": {":.../levels.txt": "abc", "suite:/": None},
        "error": "*** on ***: host:9000 or http://host/x with *** (.../env.py:12)",
    }
    anonymiser.inspect("adam.py", b"import torch.optim.adam, nevada")
    anonymiser.require_nothing_found()
    anonymiser.inspect("env.py", b"\nPATH = '/Users/bob/data'")
    with pytest.raises(rlathlon.InputError, match=r"env.py:2: holds '/Users/bob/'"):
        anonymiser.require_nothing_found()


def test_hosts_under_any_key_and_paths_in_code_are_found(as_ada):
    anonymiser = Anonymiser({}, (), ["/api/v1/"])
    kept = {"id": "my.envs:Maze", "near": "127.0.0.1:9000", "versions": {"opencv": "4.10.0.84"}}
    given = {"cache": "gpu07.lab.example:5555", "peer": "10.1.2.3"}
    assert anonymiser.data(given | kept) == {"cache": "host:5555", "peer": "host"} | kept
    anonymiser.inspect("env.py", b"open('/dev/shm/x'); route = '/api/v1/step'")
    anonymiser.require_nothing_found()
    anonymiser.inspect("env.py", b'DATA = "/scratch/lab/data"')
    with pytest.raises(rlathlon.InputError, match=r"env.py:1: holds '/scratch/lab/'"):
        anonymiser.require_nothing_found()


@pytest.mark.long
def test_a_setting_that_is_withheld_is_asked_for_and_never_guessed():
    Path("sided.py").write_text(
        "import yaml, gymnasium as gym\n"
        "def make(server, render_mode=None): return gym.make('Pendulum-v1', g={'left': 2, 'right': 9}.get(server, 0))\n"
        "gym.register('Sided-v0', make, max_episode_steps=20)\n"
    )
    tasks = [{"id": "sided:Sided-v0", "label": side, "options": {"server": side}} for side in ("left", "right")]
    own = rlathlon.run(SMALL | {"seeds": 1, "tasks": tasks, "algorithms": QUICK_PPO}, jobs=1, progress=False)
    rlathlon.bundle("suite", "out.zip", models=True)
    shutil.unpack_archive("out.zip", "review")
    assert re.findall(r"\$\{(\w+)\}", Path("review/suite.yaml").read_text()) == ["SERVER", "SERVER_2"]
    assert "pyyaml==" in Path("review/requirements.txt").read_text()
    with pytest.raises(rlathlon.InputError, match=r"--set options\.server=VALUE"):
        rlathlon.evaluate(own["id"][1], store="review/runs")
    scored = command("evaluate", own["id"][1], "--store", "review/runs", "--set", "options.server=right", "--json")
    assert json.loads(scored.stdout)["score"] == own["score"][1]


@pytest.mark.long
def test_of_several_budgets_the_longest_is_repeated():
    for steps in (40, 80):
        command("train", "a2c", "classic/CartPole", "--steps", steps, "--set", "name=both", "--set", "report=false")
    (warning,) = rlathlon.bundle("both", "out.zip")["warnings"]
    assert ("longest runs" in warning, b"steps: 80" in zipfile.ZipFile("out.zip").read("suite.yaml")) == (True, True)
