"""The parts of the cluster path that need no Dask. tests/cluster has the real thing."""

import dataclasses
import json
import queue
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import gymnasium
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlathlon
from rlathlon.common.files import write_bytes
from rlathlon.common.inputs.imports import searching
from rlathlon.execution.cluster import copying
from rlathlon.execution.cluster.connecting import _address
from rlathlon.execution.cluster.copying import Follower, Piece, Receiver, run_files
from rlathlon.execution.cluster.executor import ClusterExecutor
from rlathlon.execution.cluster.fitness import Fitness, task_key
from rlathlon.execution.cluster.gpus import claim_gpus
from rlathlon.execution.cluster.link import Link
from rlathlon.execution.cluster.messages import Host, News, Usage
from rlathlon.execution.cluster.remote_job import Lost, RemoteJob
from rlathlon.execution.cluster.shipping import Packer, name_there, spec_there
from rlathlon.execution.worker import AdvanceJob
from rlathlon.tracking.journal import Record
from rlathlon.tracking.run_folder import LeaseHeldError, RunFolder
from rlathlon.training.persistence.checkpoint_files import CheckpointFiles
from rlathlon.tuning.database import Database
from tests.helpers import QUICK_PPO, one_spec, plan_here

CART = Path(gymnasium.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml"


def pretend_to_run(folder):
    """It writes as a run does, and pauses after each write."""
    files = CheckpointFiles(folder)
    for step in range(1, 6):
        yield folder.journal.append(Record("train", step, 0, 0, {}))
        yield write_bytes(folder.path / "status.json", b"%d" % step)
        yield files.write(step, step, {"shared": b"x" * 150, f"own-{step}": b"y" * step})
        if step == 2:  # as after a resume
            yield write_bytes(folder.journal.path, folder.journal.path.read_bytes())
    yield write_bytes(folder.final.normalizer, b"statistics")
    yield write_bytes(folder.final.model, b"m" * 128)
    for path in (*folder.checkpoints.glob("*.pkl"), *folder.checkpoints.glob("blocks/*")):
        yield path.unlink()
    yield write_bytes(folder.score("key"), b"1")


def contents(folder):
    return {name: (folder.path / name).read_bytes() for name in run_files(folder.path)}


@settings(max_examples=40)
@given(st.lists(st.booleans(), min_size=60, max_size=120))
def test_the_copy_is_always_a_folder_that_a_kill_could_have_left(turns):
    with tempfile.TemporaryDirectory() as place, pytest.MonkeyPatch.context() as patch:
        patch.setattr(copying, "PIECE_BYTES", 64)
        original, copy = RunFolder(Path(place, "a")), RunFolder(Path(place, "b"))
        original.path.mkdir()
        run, follower, receiver = pretend_to_run(original), Follower(original.path, bytes), Receiver(copy.path)
        changes, saved = iter(()), 0
        for is_the_runs in turns:
            if is_the_runs:
                next(run, None)
            elif (piece := next(changes, None)) is None:
                changes = follower.changes()
            else:
                receiver.receive(piece)
                for step in copy.checkpoint_steps():
                    assert {f"checkpoints/blocks/{name}.pkl" for name in ("shared", f"own-{step}")} <= set(
                        contents(copy)
                    )
                    assert len(copy.journal.records()) >= step
                if copy.final.model.exists() or copy.score("key").exists():
                    assert (len(copy.journal.records()), contents(copy)["status.json"]) == (5, b"5")
                    assert (contents(copy)["model.zip"], copy.final.normalizer.exists()) == (b"m" * 128, True)
                else:
                    assert saved <= (saved := copy.saved_steps())
        list(run)
        for piece in (*changes, *follower.changes()):
            receiver.receive(piece)
        follower.close()
        assert contents(copy) == contents(original)


def test_a_job_that_was_given_up_writes_nothing(store):
    spec, answers = one_spec(), queue.SimpleQueue()
    folder = store.create().run(spec.id)
    job = RemoteJob(AdvanceJob(spec, folder.path, None), Usage(), answers, threading.Event())
    assert job.begin()
    with pytest.raises(LeaseHeldError), folder.lease(wait=0):
        pass
    with pytest.raises(OSError, match="lies outside"):
        job.hear(News(0, [Piece("../../store.json", "end", b"")], [], False))
    job.hear(News(0, [Piece("best.json", "end", b"1"), Piece("model.zip", "part", b"half")], [], False))
    job.end(Lost("gone"))
    job.hear(News(0, [Piece("model.zip", "end", b"late"), Piece("best.json", "delete")], ["done"], True))
    with folder.lease(wait=0):
        assert sorted(path.name for path in folder.path.iterdir()) == ["best.json", "lease.lock", "metrics.jsonl"]
    assert [answers.get()[1] for _ in range(answers.qsize())][-1] == Lost("gone")


def test_what_travels_with_a_run(tmp_path):
    files = {
        "wrappers/__init__.py": "",
        "wrappers/inner.py": "import helper, gymnasium\nclass Wrapper(gymnasium.Wrapper): pass",
    }
    for name, text in (files | {"helper.py": "", "unrelated.py": "", "cart.xml": CART.read_text()}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    algorithm = QUICK_PPO | {"params": QUICK_PPO["params"] | {"env_wrapper": "wrappers.inner.Wrapper"}}
    suite = {
        "tasks": [{"id": "mujoco/InvertedPendulum", "options": {"xml_file": "cart.xml"}}],
        "algorithms": [algorithm],
        "steps": 64,
    }
    (tmp_path / "s.json").write_text(json.dumps(suite))
    with searching(tmp_path):
        [spec] = plan_here("s.json").specs.values()
    modules = {f"modules/{name}" for name in (*files, "helper.py")}
    assert set(Packer(tmp_path).shared_files(spec, None)) == {name_there(tmp_path / "cart.xml"), *modules}
    moved = spec_there(spec, Path("/scratch"))
    assert (moved.id, moved.task.options["xml_file"]) == (spec.id, f"/scratch/files{tmp_path}/cart.xml")
    assert spec.task.options["xml_file"] == str(tmp_path / "cart.xml")


def test_runs_go_where_they_fit(store, monkeypatch):
    monkeypatch.setattr(Link, "_serve", lambda _: None)
    plain, pendulum = one_spec(), one_spec("sac", "classic/Pendulum", steps=10_000)
    executor = ClusterExecutor(SimpleNamespace(), store.create(), None, None, print, 60)
    hosts = {"small": (2, 0, {}), "gpu": (3, 1, {}), "large": (4, 0, {task_key(pendulum.task): "it lacks it"})}
    for name, (cores, gpus, problems) in hosts.items():
        link = executor._links[name] = Link(name, executor._shared)
        link.host, link.fitness = Host(name, cores, gpus, int(1.5 * pendulum.replay_bytes), ""), Fitness(None, problems)
    on_gpu = dataclasses.replace(plain.setup, device="cuda")
    changes = [{"cores": 64}, {"setup": on_gpu}, {"setup": on_gpu}]
    for seed, spec in enumerate([*(dataclasses.replace(plain, **each) for each in changes), *[pendulum] * 3, plain]):
        executor.advance(dataclasses.replace(spec, seed=seed))
    assert list(executor._start_what_fits()) == []
    placed = {name: [job.order.spec.seed for job in link._unsent] for name, link in executor._links.items()}
    assert placed == {"small": [3, 6], "gpu": [1, 4], "large": [0]}
    assert ([job.spec.seed for job in executor._waiting], executor.cores) == ([2, 5], 9)


@pytest.mark.parametrize(
    ("given", "address"),
    [("head", "tcp://head:8786"), (" tls://[::1]:99/ ", "tls://[::1]:99"), ("file.json", "tls://10.0.0.1:1")],
)
def test_addresses(given, address):
    Path("file.json").write_text('{"address": "tls://10.0.0.1:1"}')
    assert _address(given) == address


@pytest.mark.parametrize("given", ["", "http://head:8787", "head:port", "tcp://me:secret@head:1", "missing.json"])
def test_bad_addresses(given):
    with pytest.raises(rlathlon.InputError, match="--cluster") as error:
        _address(given)
    assert "secret" not in str(error.value)


@given(st.text("ab@:/?#% \u00e4", min_size=1, max_size=6), st.sampled_from(["postgres", "postgresql+psycopg", "mysql"]))
@settings(max_examples=200)
def test_no_password_is_shown(odd, scheme):
    try:
        shown = str(Database.choose(None, f"{scheme}://me:SECRET{odd}SECRET@host/db?password=SECRET"))
    except rlathlon.InputError as error:
        shown = str(error)
    assert "SECRET" not in shown


def test_workers_that_see_the_same_cards_each_claim_their_own(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    workers = [mock.Mock(**{"state.total_resources": offer}) for offer in ({"GPU": 1}, {}, {"GPU": 1}, {"GPU": 2})]
    assert [claim_gpus(worker) for worker in workers] == [["4"], [], ["5"], ["7"]]
    assert claim_gpus(workers[0]) == ["4"]
