"""Plugins, shell completion, the JSON Schema, and systems other than Linux."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import rlathlon as library
from rlathlon.common.settings.documents import read_document
from rlathlon.suites.builtin import builtin_suites
from rlathlon.tuning.builtin import builtin_studies
from tests.helpers import QUICK_PPO, rlathlon

EXAMPLES = Path(__file__).parents[2] / "examples"


def with_path(folder):
    return os.environ | {"PYTHONPATH": str(folder)}


@pytest.mark.long
def test_a_package_adds_a_task_and_an_algorithm(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation", "--target", "site"]
    subprocess.run([*pip, shutil.copytree(EXAMPLES / "plugin", tmp_path / "source")], check=True)
    (other := tmp_path / "site/other-1.dist-info").mkdir()
    (other / "METADATA").write_text("Name: other\nVersion: 1\n")
    (other / "entry_points.txt").write_text(
        "[rlathlon.tasks]\nBroken = missing:Env\nbare/Corridor = lab:Corridor\nclassic/CartPole = missing:Env\n"
        "Twice = a:B\nother/twice = c:D\n[rlathlon.algorithms]\nppo = missing:PPO\n"
    )
    env = with_path(tmp_path / "site")
    assert {"lab/Corridor", "other/Broken"} < {*rlathlon("list", "tasks", env=env).stdout.split()}
    assert "steady-ppo" in rlathlon("list", "algorithms", env=env).stdout
    assert "reinstall other" in rlathlon("describe", "other/Broken", env=env, expect=2).stderr
    assert "both add" in rlathlon("describe", "other/twice", env=env, expect=2).stderr

    tasks = [{"id": "LAB/corridor", "options": {"length": 3}}]
    tasks += [{"id": "bare/Corridor", "options": {"max_episode_steps": 5}}, "classic/CartPole"]
    algorithms = [QUICK_PPO | {"id": "Steady-PPO"}, QUICK_PPO]
    Path("s.json").write_text(json.dumps({"tasks": tasks, "algorithms": algorithms, "steps": 512, "report": False}))
    rows = json.loads(rlathlon("run", "s.json", "--json", "-j1", env=env).stdout)
    assert [(row["task"], row["algorithm"], row["score"]) for row in rows[:4:2]] == [
        ("lab/Corridor", "steady-ppo", -3),
        ("bare/Corridor", "steady-ppo", -5),
    ]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ru", ["run"]),
        ("run m", ["malmo", "minatar", "minigrid", "mujoco", "muscle", "muscle-run", "muscle-walk", "mine.yaml"]),
        ("train tr", ["trpo"]),
        ("train ppo classic/C", ["classic/CartPole"]),
        ("evaluate --store other 3", ["3fa2"]),
    ],
)
def test_bash_completes(typed, offered):
    Path("mine.yaml").touch()
    Path("other/runs/3fa2").mkdir(parents=True)
    words = {"COMP_WORDS": f"rlathlon {typed}", "COMP_CWORD": str(len(typed.split()))}
    completed = rlathlon(env=os.environ | words | {"_RLATHLON_COMPLETE": "complete_bash"})
    assert sorted(completed.stdout.split()) == sorted(offered)


def test_the_schema_takes_our_files():
    suites = [*builtin_suites().values(), *EXAMPLES.glob("*.yaml")]
    for kind, paths in (("suite", suites), ("study", builtin_studies().values())):
        jsonschema.Draft202012Validator.check_schema(schema := library.schema(kind))
        for path in paths:
            jsonschema.validate(read_document(path).data, schema)
        for section in (schema, *schema["$defs"].values()):
            assert all("description" in each for each in section["properties"].values())


@pytest.mark.parametrize(
    "mistake",
    [{"seed": 3}, {"steps": "many"}, {"tasks": [{"label": "x"}]}, {"evaluation": {"episode": 5}}, {"report": "maybe"}],
)
def test_the_schema_refuses_mistakes(mistake):
    validator = jsonschema.Draft202012Validator(library.schema("suite"))
    sound = {"tasks": "classic/CartPole", "algorithms": ["ppo"], "steps": "1.5M", "x-anchors": {}}
    assert (validator.is_valid(sound), validator.is_valid(sound | mistake)) == (True, False)


LIKE_WINDOWS = """
import faulthandler, os, signal, subprocess
import filelock, psutil, multiprocessing.connection, uuid  # these choose by the platform's name

for module, names in [
    (os, "fork killpg setsid getpgid sysconf sched_getaffinity"),
    (signal, "SIGUSR1"),
    (faulthandler, "register"),
]:
    for name in names.split():
        delattr(module, name)
start = subprocess.Popen.__init__

def strict_start(self, command, *args, **keywords):
    assert not (keywords.get("pass_fds") or keywords.get("start_new_session") or command[0] == "/bin/sh")
    start(self, command, *args, **keywords)

subprocess.Popen.__init__ = strict_start
print("like windows", file=open("marks", "a"))
"""


def test_workers_need_nothing_that_windows_lacks(tmp_path):
    Path("sitecustomize.py").write_text(LIKE_WINDOWS)
    rows = rlathlon("train", "ppo", "classic/CartPole", "--steps=256", "--json", env=with_path(tmp_path)).stdout
    assert json.loads(rows)[0]["state"] == "done"
    assert len(Path("marks").read_text().splitlines()) >= 2  # the command and its worker
