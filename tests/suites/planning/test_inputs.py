"""A stored score is served exactly as long as the code and the files behind it are as they were."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from unittest import mock

import gymnasium as gym
import pytest

import rlathlon
from rlathlon.common.inputs.imports import searching
from rlathlon.common.inputs.watching import watching
from rlathlon.display.progress import Lines
from rlathlon.execution.worker_process import WorkerProcess
from rlathlon.tracking.store import Store
from tests.helpers import advance_here, one_spec, plan_here, run_here
from tests.wages import PPO, Wages

FROM_SOURCE = {"start": "self.pay = number(source)"}
LATE = "self.pay = number(HERE / 'rate.txt')"
# The module's parts, the task's options, and the file with the number.
WAYS_TO_READ = {
    "a constructor's default": (FROM_SOURCE | {"default": "'rate.txt'"}, {}, "rate.txt"),
    "registered kwargs": (FROM_SOURCE | {"registered": "{'source': 'rate.txt'}"}, {}, "rate.txt"),
    "a Path among those": (FROM_SOURCE | {"registered": "{'source': HERE / 'rate.txt'}"}, {}, "rate.txt"),
    "a folder": ({"start": "self.pay = number(Path(source) / 'rate.txt')"}, {"source": "data"}, "data/rate.txt"),
    "a file with no suffix": (FROM_SOURCE, {"source": "rate"}, "rate"),
    "as it is imported": ({"top": "RATE = number(HERE / 'rate.txt')", "start": "self.pay = RATE"}, {}, "rate.txt"),
    "only as it steps": ({"step": LATE}, {}, "rate.txt"),
    "in another program": (
        {"default": "'rate.txt'", "start": "self.pay = float(subprocess.check_output(['cat', source]))"},
        {},
        "rate.txt",
    ),
}


def outcome(suite, store):
    [row] = run_here(suite, store)
    assert row.state == "done", row.error
    return row.score, row.id, store.run(row.id).written_status().started


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_a_score_follows_a_file_however_it_is_read(way, store):
    parts, options, file = WAYS_TO_READ[way]
    write(file, "1")
    suite = Wages(**parts).suite(options)
    first = outcome(suite, store)
    assert (first[0], outcome(suite, store)) == (10, first)
    write(file, "5")
    second = outcome(suite, store)
    assert (second[0], outcome(suite, store)) == (50, second)
    write(file, "1")
    assert outcome(suite, store) == first


def test_a_score_follows_a_module_that_is_imported_by_a_computed_name(store):
    wages = Wages(top="rates = importlib.import_module(__name__ + '_rates')", start="self.pay = rates.RATE")
    scores = []
    for text in ("RATE = 1", "RATE = 5", "RATE = 5  # a day"):
        write(f"{wages.name}_rates.py", text)
        scores.append(outcome(wages.suite(), store))
    assert [score for score, _, _ in scores] == [10, 50, 50]
    assert scores[1] == scores[2]


def test_a_file_that_appears_counts_and_so_does_one_more_in_a_folder_that_is_listed(store):
    write("levels/one.txt", "1")
    bonus = "number('bonus.txt') if os.path.exists('bonus.txt') else 0"
    suite = Wages(step=f"self.pay = sum(map(number, Path('levels').glob('*.txt'))) + ({bonus})").suite()
    first = outcome(suite, store)
    write("levels/notes.md", "no level")
    assert outcome(suite, store) == first
    write("levels/two.txt", "2")
    assert (first[0], outcome(suite, store)[0]) == (10, 30)

    suite = Wages(start=f"self.pay = {bonus}").suite()
    assert outcome(suite, store)[0] == 0
    write("bonus.txt", "4")
    assert outcome(suite, store)[0] == 40


def test_what_a_mujoco_model_includes_counts(store):
    robot = (Path(gym.__file__).parent / "envs/mujoco/assets/hopper.xml").read_text()
    write("robot.xml", robot.replace("<compiler", '<include file="air.xml"/><compiler', 1))
    task, ids = {"id": "mujoco/Hopper", "options": {"xml_file": "robot.xml", "max_episode_steps": 5}}, []
    for density in (0, 0, 900):
        write("air.xml", f'<mujoco><option density="{density}"/></mujoco>')
        ids.append(outcome({"tasks": [task], "algorithms": [PPO], "steps": 16}, store)[1])
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize(
    ("parts", "options"),
    [
        ({"step": "open('log.txt', 'a').write('.'); Path('log.txt').read_text()"}, {}),
        ({"step": "open(self.source, 'a').write('.')"}, {"source": "log.txt"}),
        ({"start": "self.pay = 1; open(source, 'a').write('.')"}, {"source": "log.txt"}),
        ({"start": "os.path.exists('cache') or Path('cache').write_text('1'); self.pay = number('cache')"}, {}),
        ({"step": "subprocess.run('date +%N > out.txt', shell=True); number('out.txt')", "limit": 2}, {}),
        ({"start": "self.pay = 1; os.makedirs(f'out/{len(list(Path().glob(\"out/*\")))}')"}, {}),
    ],
    ids=["a log", "a named log", "one from the start", "a cache", "a program's output", "numbered folders"],
)
def test_files_that_a_run_writes_do_not_count(parts, options, store):
    suite = Wages(**parts).suite(options)
    assert outcome(suite, store) == outcome(suite, store) == outcome(suite, store)


def test_a_large_file_is_not_hashed_again(store, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    write("rate.txt", "1")
    suite = Wages(step=LATE).suite()
    time.sleep(2.1)  # until then a second edit could hide behind the same file times
    first = outcome(suite, store)
    sys.modules["rlathlon.common.inputs.file_digests"]._remembered.cache_clear()  # as in a new command
    with mock.patch("hashlib.file_digest", wraps=hashlib.file_digest) as hashing:
        assert outcome(suite, store) == first
    assert [call for call in hashing.call_args_list if call.args[0].name.endswith("rate.txt")] == []
    before = Path("rate.txt").stat()
    write("rate.txt", "5")
    os.utime("rate.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert outcome(suite, store)[0] == 50


def test_a_project_can_be_moved(monkeypatch, tmp_path):
    write("here/rate.txt", "1")
    wages = Wages("here", registered="{'source': str(HERE)}", step=LATE)
    monkeypatch.chdir("here")
    first = outcome(wages.suite(), Store())
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    monkeypatch.chdir(tmp_path / "there")
    assert outcome(wages.suite(), Store()) == first
    write("rate.txt", "5")
    assert outcome(wages.suite(), Store())[0] == 50


@pytest.mark.parametrize("way", ["a constructor's default", "only as it steps"])
def test_nothing_is_stored_from_a_file_that_is_edited_under_a_run(way, store):
    write("rate.txt", "1")
    suite = Wages(**WAYS_TO_READ[way][0]).suite(steps=64)
    [spec] = plan_here(suite, store=store.create()).specs.values()
    with searching(Path.cwd()):
        assert advance_here(spec, store, until=32)[-1].kind == "paused"
        write("rate.txt", "5")
        last = advance_here(spec, store)[-1]
    assert (last.kind, "rate.txt has changed" in last.message) == ("failed", True)
    write("rate.txt", "1")
    assert outcome(suite, store)[:2] == (10, spec.id)
    assert [resume["step"] for resume in store.run(spec.id).status().resumes] == [32]
    assert {record.metrics["eval/score"] for record in store.run(spec.id).journal.records("eval")} == {10}


@pytest.mark.long
@pytest.mark.parametrize("edited", ["a file", "a file that is read late", "the code"])
def test_seeds_never_mix_what_was_there_before_and_after_an_edit(edited):
    write("rate.txt", "1")
    wages = Wages(**{"a file": WAYS_TO_READ["a constructor's default"][0], "the code": {}}.get(edited, {"step": LATE}))
    file, change = (
        (wages.file, ("self.pay = 1", "self.pay = 5")) if edited == "the code" else (Path("rate.txt"), ("1", "5"))
    )
    original = file.read_text()

    def edit_after_the_first(lines, event):
        if event.kind == "done":
            file.write_text(original.replace(*change))
            if edited == "the code":  # a new worker would load it
                for worker in workers:
                    worker.kill()

    def start_and_note(worker, *arguments):
        start(worker, *arguments)
        workers.append(worker)

    workers, start = [], WorkerProcess.__init__
    with (
        mock.patch.object(Lines, "event", edit_after_the_first),
        mock.patch.object(WorkerProcess, "__init__", start_and_note),
    ):
        runs = rlathlon.run(wages.suite(seeds=3), jobs=1)
    assert runs["score"].dropna().tolist() == [10]
    assert all("has changed" in error for error in runs["error"][1:])
    assert rlathlon.run(wages.suite(seeds=3), jobs=1)["score"].tolist() == [50] * 3
    file.write_text(original)
    again = rlathlon.run(wages.suite(seeds=3), jobs=1)
    assert (again["score"].tolist(), again["id"].tolist()) == ([10] * 3, runs["id"].tolist())


@pytest.mark.long
def test_a_file_that_a_worker_has_cached_counts_for_each_run_and_for_no_other_task():
    wages = Wages(top="number = functools.cache(number)", step="self.pay = number(self.source)")
    for name in ("a", "b"):
        write(name, "1")
    tasks = [wages.task(source=name) | {"label": name} for name in ("a", "b")]
    suite = wages.suite(tasks=tasks, algorithms=[PPO, {"id": "a2c", "preset": False, "params": {"n_steps": 16}}])
    before = rlathlon.run(suite, jobs=1)
    write("b", "5")
    after = rlathlon.run(suite, jobs=1)
    assert after["score"].tolist() == [10, 10, 50, 50]
    assert (before["id"] == after["id"]).tolist() == [True, True, False, False]


@pytest.mark.long
def test_a_study_does_not_go_on_across_an_edit():
    write("rate.txt", "1")
    study = {"tasks": [Wages(step=LATE).task()], "algorithm": PPO, "steps": 16, "seeds": 1, "test_seeds": []}
    study |= {"space": {"gamma": {"low": 0.9, "high": 0.99}}, "trials": 1}
    rlathlon.tune(study, jobs=1)
    write("rate.txt", "5")
    with pytest.raises(rlathlon.InputError, match=r"rate\.txt has changed"):
        rlathlon.tune(study | {"trials": 2}, jobs=1)
    write("rate.txt", "1")
    assert [trial.score for trial in rlathlon.tune(study | {"trials": 2}, jobs=1).trials] == [10, 10]


@pytest.mark.parametrize("named", ["with its module", "by its id alone"])
def test_an_edited_registration_is_taken_up_in_the_same_process(named, store, monkeypatch):
    wages = Wages(start="self.pay = source", registered="{'source': 1}")
    monkeypatch.syspath_prepend(Path.cwd())
    __import__(wages.name)
    suite = wages.suite() if named == "with its module" else wages.suite(tasks=f"{wages.name}-v0")
    assert outcome(suite, store)[0] == 10
    wages.write(registered="{'source': 5}", limit=40)
    assert outcome(suite, store)[0] == 200


def test_comments_docstrings_and_layout_change_no_id():
    wages = Wages(top="def bonus(x):\n    return [x, 'a']")
    first = one_spec(PPO, wages.task()).id
    wages.write(
        top='# why\ndef bonus(x):\n    """What for."""\n\n    return [\n        (x),\n        "a",\n    ]  # so'
    )
    assert one_spec(PPO, wages.task()).id == first
    wages.write(top="def bonus(x):\n    return [x, 'b']")
    assert one_spec(PPO, wages.task()).id != first


SCRIPT = """
import dataclasses, gymnasium as gym, numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from rlathlon.adapters import find_task
from rlathlon.common.inputs.fingerprints import digest
{comment}
class Settings:
    def __init__(self):
        self.tags, self.me, self.table, self.space = {{"x", "y", "z"}}, self, np.arange({size}), gym.spaces.Discrete(3)

class Mine(CartPoleEnv):
    def __init__(self, settings, rule):
        {comment}
        super().__init__()
        self.gravity = {gravity} if settings else 0

gym.register("Mine-v0", Mine, kwargs={{"settings": Settings(), "rule": lambda x: x}})
print(digest(find_task("Mine-v0").identity()))
"""


def test_objects_and_a_notebooks_classes_have_the_same_id_in_every_process():
    def digest(size=3, gravity=9, comment=""):
        script = SCRIPT.format(size=size, gravity=gravity, comment=comment)
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert digest() == digest(comment="'a remark'")
    assert len({digest(), digest(size=4), digest(gravity=2)}) == 3


@pytest.mark.parametrize("info", ["{'task_reward': 0.25}", "{'episode_continues': True}"])
@pytest.mark.parametrize("params", [{}, {"shaping": {"scale": 3}}])
def test_no_key_of_a_users_info_is_ours(info, params, store):
    algorithm = PPO | {"params": PPO["params"] | params}
    [row] = run_here(Wages(info=info, limit=4).suite(algorithms=[algorithm]), store)
    assert row.score == 4
    assert store.run(row.id).journal.records("train")[-1].metrics["rollout/ep_rew_mean"] == 4


@pytest.mark.parametrize(("edit", "score"), [(None, 60), ("touch", 60), ("before", 150), ("after", 150)])
def test_a_run_of_the_first_release_holds_until_its_files_change(edit, score):
    with tarfile.open(Path(__file__).parents[2] / "stores/format-1-wide.tar.xz") as archive:
        rows = json.load(archive.extractfile("finished.json"))
        [old_id] = [row["id"] for row in rows if row["suite"] == "suite-own-task"]
        wanted = [each for each in archive if "/runs/" not in each.name or old_id in each.name]
        archive.extractall(members=wanted, filter="data")
    suite, store = "suite-own-task.json", Store("finished")
    if edit in ("touch", "before"):
        write("wage.txt", "2" if edit == "touch" else "5")
    else:
        assert outcome(suite, store)[1] == old_id
        write("lab.py", Path("lab.py").read_text() + "# a new comment\n")
        assert outcome(suite, store)[1] == old_id
    if edit == "after":
        write("wage.txt", "5")
    found, run_id, _ = outcome(suite, store)
    assert (found, run_id == old_id) == (score, score == 60)
    if score == 60:
        run_here(json.loads(Path(suite).read_text()) | {"seeds": 2}, store)
        assert "not pooled" not in rlathlon.report("suite", store="finished").read_text("utf-8")


def test_what_a_library_looks_at_as_it_loads_is_no_input():
    """In a new process, where glfw lists the folders of LD_LIBRARY_PATH as MuJoCo is imported."""
    write("libraries/readme.txt", "")
    own = Wages(start="import mujoco; self.pay = 1").task()
    tasks = [own, "mujoco/Hopper", "atari/Pong", "box2d/LunarLander", "ple/Catcher", "board/TicTacToe"]
    suite = {"tasks": tasks, "algorithms": [PPO], "steps": 32}
    code = (
        f"import tests.helpers as h; print([s.task.id for s in h.plan_here({suite}).specs.values() if s.inputs.known])"
    )
    environment = {"LD_LIBRARY_PATH": str(Path("libraries").absolute()), "PYTHONPATH": str(Path(__file__).parents[3])}
    assert (
        subprocess.check_output([sys.executable, "-P", "-c", code], env=os.environ | environment).split()[-1] == b"[]"
    )


def test_a_temporary_folder_is_no_input():
    start = (
        "import tempfile; d = tempfile.TemporaryDirectory(); tempfile.mkdtemp(dir=d.name); d.cleanup(); self.pay = 1"
    )
    [spec] = plan_here(Wages(start=start).suite()).specs.values()
    assert spec.inputs.known.read == {}


def test_a_temporary_file_does_not_hide_the_inputs_beside_it(store):
    start = "import tempfile; tempfile.NamedTemporaryFile(dir='data').close(); self.pay = number('data/rate.txt')"
    suite, scores = Wages(start=start).suite(), []
    for rate in "15":
        write("data/rate.txt", rate)
        scores.append(outcome(suite, store)[0])
    assert scores == [10, 50]


def test_a_module_that_a_library_generates_as_it_loads_is_no_input(tmp_path):
    """torch 2.8 writes one into a temporary folder, and imports it."""
    write("generated/made_by_library.py", "")
    library = "import sys; sys.path.append('generated'); import made_by_library; sys.path.pop()"
    with watching() as reads:
        exec(compile(library, gym.__file__, "exec"), {"__name__": "library"})
    assert (sys.modules.pop("made_by_library").__name__, reads.files) == ("made_by_library", {})
