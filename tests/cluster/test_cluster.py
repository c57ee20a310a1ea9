"""Suites and studies on a real scheduler and real workers, over mutual TLS."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import gymnasium
import optuna
import psutil
import pytest
from distributed import Client, Security
from mlflow import MlflowClient

import rlathlon as library
from benchmarks.local_cluster import CERTIFICATE_COMMAND, LOOPBACK, free_port, make_certificate, wait_for_port
from rlathlon.tracking.store import Store
from tests.helpers import RLATHLON, curves, is_alive, rlathlon, saved_weights, wait_for

ROOT = Path(__file__).parents[2]
# Past step 1,000 it dawdles for as long as the gate is shut, so that a test can strike in the middle of a run.
GATED = """
import os, time
from rlathlon.algorithms import DQN

class Gated(DQN):
    def train(self, *arguments, **keywords):
        from my_package.values import GATE
        if self.num_timesteps > 1000 and not os.access(GATE, os.F_OK):  # which makes it no input
            time.sleep(1)
        super().train(*arguments, **keywords)
"""
SMALL = {"learning_starts": 100, "train_freq": 8, "gradient_steps": 1, "n_envs": 1, "policy_kwargs": {"net_arch": [16]}}
SUITE = {
    "name": "s",
    "tasks": [{"id": "grid/LavaWorld", "options": {"map": "maps/small map.txt"}}],
    "algorithms": [{"id": "mine:Gated", "label": "gated", "params": SMALL}],
    "seeds": 2,
    "steps": 3000,
    "evaluation": {"every": 500, "episodes": 2, "final_episodes": 3},
    "checkpoint": {"every": 400},
    "report": False,
}


@pytest.fixture
def gate(home, tmp_path):
    files = {"mine.py": GATED, "my_package/__init__.py": "", "maps/small map.txt": "S..\n.#.\n..G\n"}
    for name, text in (files | {"my_package/values.py": f"GATE = {str(tmp_path / 'gate')!r}"}).items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    return tmp_path / "gate"


def suite_file(**keys):
    Path("s.json").write_text(json.dumps(SUITE | keys))
    return "s.json"


@contextmanager
def running(*arguments, **environment):
    """Its `said()` is what it has printed so far."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([*RLATHLON, *arguments], stdout=log, stderr=log, env=os.environ | environment)
        process.said = Path(log.name).read_text

        def wait_until(condition):
            wait_for(lambda: condition() or process.poll() is not None, 400)
            assert condition()

        process.wait_until = wait_until
        try:
            yield process
        finally:
            process.kill()
            process.wait()
            print(said := process.said())
    assert "Traceback" not in said


def rows(store="runs"):
    return Store(store).rows_of(None) if Store(store).exists() else []


def wait_for_checkpoints(command, count):
    command.wait_until(lambda: sum(Store("runs").run(row.id).saved_steps() >= 800 for row in rows()) >= count)


def assert_as_if_local(suite):
    rlathlon("run", suite, "--store", "here")
    assert [row.id for row in rows()] == [row.id for row in rows("here")]
    for row in rows():
        theirs, ours = Store("runs").run(row.id), Store("here").run(row.id)
        assert saved_weights(theirs.final.model) == saved_weights(ours.final.model)
        assert curves(theirs) == curves(ours)
        for name in ("spec.json", "best.json", f"score-{row.score_key}.json"):
            assert (theirs.path / name).read_text() == (ours.path / name).read_text()
        names = [sorted(path.name for path in each.path.iterdir()) for each in (theirs, ours)]
        assert names[0] == names[1]


def children(machines, name):
    return psutil.Process(machines.processes[name].pid).children(recursive=True)


def test_a_killed_worker_and_a_new_one_change_nothing(machines, gate):
    student = SMALL | {"advising": {"teacher": "gated", "budget": 50}, "data": {"source": "gated", "replay": True}}
    suite = suite_file(algorithms=[*SUITE["algorithms"], {"id": "dqn", "params": student}])
    (machines.folder / "a").mkdir()
    (machines.folder / "a/mine.py").write_text("raise SystemExit('an old copy')")
    machines.add_worker("a"), machines.add_worker("b")
    with running("run", suite, "--cluster", machines.address) as command:
        wait_for_checkpoints(command, 2)
        assert [row.state for row in rows()].count("running") == 2
        orphans = children(machines, "b")
        machines.processes["b"].kill()
        command.wait_until(lambda: re.search(r"\(b\) was lost .* goes on from step [\d,]{3,}", command.said()))
        machines.add_worker("c", "--nthreads", "4")
        command.wait_until(lambda: "resumed at step" in command.said())
        assert children(machines, "c")
        gate.touch()
        assert command.wait(400) == 0
    assert_as_if_local(suite)
    assert not any(map(is_alive, orphans))
    for name in "ac":
        assert (children(machines, name), list((machines.folder / name).rglob("rlathlon-*"))) == ([], [])


def test_a_worker_that_comes_back_late_cannot_overwrite(machines, gate):
    suite = suite_file(seeds=1)
    machines.add_worker("a")
    with running("run", suite, "--cluster", machines.address, DASK_RLATHLON__SILENCE="15s") as command:
        wait_for_checkpoints(command, 1)
        late = children(machines, "a")
        machines.processes["a"].send_signal(signal.SIGSTOP)  # its run goes on
        machines.add_worker("b")
        command.wait_until(lambda: "resumed at step" in command.said())
        assert "(a) was lost (it gave no answer in 15 s)" in command.said()
        [journal] = (machines.folder / "a").rglob("metrics.jsonl")
        (journal.parent / "model.zip").write_text("from the late worker")
        machines.processes["a"].send_signal(signal.SIGCONT)
        wait_for(lambda: not journal.exists() and not any(map(is_alive, late)))
        gate.touch()
        assert command.wait(400) == 0
    assert_as_if_local(suite)


def test_a_killed_or_stopped_coordinator_goes_on(machines, gate):
    arguments = "run", (suite := suite_file(seeds=1)), "--cluster", machines.address
    with running(*arguments) as command:
        command.wait_until(lambda: "no worker yet" in command.said())
        machines.add_worker("a")
        wait_for_checkpoints(command, 1)
    assert [row.state for row in rows()] == ["interrupted"]
    with running(*arguments) as command:
        command.wait_until(lambda: rows()[0].steps > 1000 and "resumed at step" in command.said())
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == 130
    assert (rows()[0].state, 1000 < rows()[0].steps < 3000) == ("interrupted", True)
    with running(*arguments) as command:
        command.wait_until(lambda: "resumed at step" in command.said())
        machines.processes["scheduler"].kill()
        assert (command.wait(120), "scheduler was lost" in command.said()) == (1, True)
    gate.touch()
    rlathlon("run", suite)
    assert_as_if_local(suite)


def test_unfit_workers_are_named_before_the_work(machines, home):
    for name, text in {
        "old/numba-0.1.dist-info/METADATA": "Name: numba\nVersion: 0.1",
        "bare/Box2D.py": "1 / 0",
    }.items():
        (machines.folder / name).parent.mkdir(parents=True)
        (machines.folder / name).write_text(text)
    for name in ("old", "bare"):
        machines.add_worker(name, "--resources", "GPU=2", environment={"CUDA_VISIBLE_DEVICES": f"no-card-{name}"})
    with connected(machines) as client:
        client.wait_for_workers(2)
    said = rlathlon("train", "ppo", "box2d/LunarLander", "--cluster", machines.address, expect=2).stderr
    assert re.search(r"\(old\) gets no runs: it has numba 0.1 \(here ", said)
    assert "(bare) gets no runs of box2d/LunarLander" in said
    assert "(bare) offers a GPU, but its torch finds none" in said
    assert "(bare) offers more GPUs than it finds free" in said
    assert ("no worker of the cluster can run box2d/LunarLander" in said, list(home.iterdir())) == (True, [])


def connected(machines):
    folder = machines.folder
    files = {"tls_ca_file": "cert.pem", "tls_client_cert": "cert.pem", "tls_client_key": "key.pem"}
    security = Security(require_encryption=True, **{key: str(folder / name) for key, name in files.items()})
    return Client(machines.address, security=security, set_as_default=False)


def test_crashes_and_hangs_through_the_python_function(machines, home):
    shutil.copy(ROOT / "tests/user_code.py", home)
    machines.add_worker("a")
    shutil.copy(Path(gymnasium.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml", "cart.xml")
    task = {"id": "mujoco/InvertedPendulum", "options": {"xml_file": "cart.xml"}}
    params = {"n_steps": 64, "batch_size": 32, "n_epochs": 1}
    algorithms = [{"id": f"user_code:{name}", "params": params} for name in ("CrashesOnce", "Raises", "Hangs")]
    suite = suite_file(tasks=[task], algorithms=algorithms, seeds=1, steps=512, timeout=10, retries=1)
    with connected(machines) as client:
        runs = library.run(suite, cluster=client)
        assert client.status == "running"
        wait_for(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    assert list(runs.state) == ["done", "failed", "failed"]
    assert json.loads(Path(runs.dir[0], "spec.json").read_text())["options"] == {"xml_file": str(home / "cart.xml")}
    assert ("on purpose" in runs.error[1], "no progress for 10 s" in runs.error[2]) == (True, True)
    assert Path(runs.dir[2], "log.txt").read_text().count("in train\n") >= 2


def test_only_those_with_the_certificate_get_in(machines, tmp_path):
    def attempt(address, environment):
        clean = {name: value for name, value in os.environ.items() if not name.startswith("DASK_")}
        variables = clean | environment | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
        return rlathlon("run", "smoke", "--cluster", address, expect=2, env=variables).stderr

    assert "needs certificates" in attempt(machines.address, {})
    assert "cannot be reached" in attempt(machines.address.replace("tls", "tcp"), {})
    trusting = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(machines.folder / "cert.pem")}
    assert "cannot be reached" in attempt(machines.address, make_certificate(tmp_path) | trusting)
    assert CERTIFICATE_COMMAND in (ROOT / "docs/guides/cluster.md").read_text()


def test_slurms_job_script(tmp_path, monkeypatch):
    """There is no Slurm here. dask-jobqueue only takes the manual's settings, and writes its script."""
    [settings] = re.findall(r"SLURMCluster\((.*?)\n\)", (ROOT / "docs/guides/cluster.md").read_text(), re.DOTALL)
    code = f"from dask_jobqueue import SLURMCluster; print(SLURMCluster({settings.replace('ib0', 'lo')}).job_script())"
    environment = os.environ | make_certificate(tmp_path)
    script = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert all(part in script.stdout for part in ("--nthreads 16", f"tls://{LOOPBACK}", "--dashboard-address 127"))


# Each part is looked for by itself. A short one would turn up by chance in the base64 of a report's pictures.
PASSWORD_PARTS = "before-the-at", "before-the-slash", "after-the-slash"
PASSWORD = "{}@{}/{}".format(*PASSWORD_PARTS)
QUOTED = quote(PASSWORD, safe="")


@pytest.fixture
def postgresql():
    """Debian's. It refuses to run as root."""
    [*_, programs] = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    who = {"user": "postgres", "cwd": "/"} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        (secret := Path(folder, "password")).write_text(PASSWORD)
        for path in (folder, secret) if who else ():
            shutil.chown(path, "postgres")
        data, port = f"{folder}/data", free_port()
        initdb = [programs / "initdb", "--username=team", f"--pwfile={secret}", "--auth=scram-sha-256", data]
        subprocess.run(initdb, check=True, capture_output=True, **who)
        with subprocess.Popen(
            [programs / "postgres", "-D", data, "-h", LOOPBACK, "-p", str(port), "-k", ""], **who
        ) as server:
            try:
                ready = [programs / "pg_isready", "-q", "-h", LOOPBACK, "-p", str(port)]
                wait_for(lambda: subprocess.run(ready).returncode == 0)
                yield f"postgresql://team:{QUOTED}@{LOOPBACK}:{port}/postgres"
            finally:
                server.send_signal(signal.SIGINT)


@pytest.fixture
def mlflow_server(tmp_path):
    command = [sys.executable, "-m", "mlflow", "server", "--host", LOOPBACK, "--port", str(port := free_port())]
    command += ["--workers", "1", "--backend-store-uri", f"sqlite:///{tmp_path}/team.db"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True) as server:
        try:
            wait_for_port(port)
            yield f"http://team:{QUOTED}@{LOOPBACK}:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def test_a_teams_study(machines, home, postgresql, mlflow_server, tmp_path):
    machines.add_worker("a"), machines.add_worker("b")
    study = {"name": "t", "algorithm": {"id": "ppo", "preset": False, "params": {"n_steps": 128, "n_epochs": 4}}}
    study |= {"tasks": "classic/CartPole", "steps": 4096, "seeds": [0], "test_seeds": [100, 101], "trials": 10}
    study |= {
        "sampler": "random",
        "pruner": "hyperband",
        "space": {"learning_rate": {"low": 1e-6, "high": 1e-2, "log": True}},
    }
    Path("t.json").write_text(json.dumps(study))
    shared = "--storage", postgresql, "--tracking-uri", mlflow_server
    results = [rlathlon("tune", "t.json", "--cluster", machines.address, *shared)]

    trials = optuna.load_study(study_name="t", storage=postgresql.replace("://", "+psycopg://")).trials
    assert (len(trials), {trial.state.name for trial in trials}) == (10, {"COMPLETE", "PRUNED"})
    assert {row.steps < 4096 for row in rows() if row.state == "pruned"} == {True}
    assert not any((home / "runs" / name).exists() for name in ("optuna.db", "mlflow.db"))
    client = MlflowClient(mlflow_server)
    tracked = client.search_runs([client.get_experiment_by_name("t").experiment_id])
    assert {run.data.tags["run_id"] for run in tracked if "run_id" in run.data.tags} >= {
        row.id for row in rows() if row.suite == "t"
    }

    # The winner's run was paused at each rung, and perhaps moved.
    best = max((trial for trial in trials if trial.state.name == "COMPLETE"), key=lambda trial: trial.value)
    [alone] = json.loads(
        rlathlon(
            "run", next(home.glob("runs/studies/*/best.yaml")), "--set", "seeds=[0]", "--store", "here", "--json"
        ).stdout
    )
    assert (alone["id"], alone["score"]) == (best.user_attrs["runs"][0]["id"], best.value)

    results.append(rlathlon("tune", "t.json", expect=2))
    assert "began in another database. Give --storage postgresql://127.0.0.1:" in results[-1].stderr
    results.append(rlathlon("tune", "t.json", "--store", "a colleague's", *shared, expect=2))
    assert "has a study called 't' whose runs are not in" in results[-1].stderr
    results.append(rlathlon("tune", "t.json", "--storage", postgresql.replace("team:", "team:x"), expect=1))
    assert "password authentication failed" in results[-1].stderr
    results.append(rlathlon("tune", "t.json", "--storage", postgresql.replace(QUOTED, PASSWORD), expect=2))
    results.append(rlathlon("tune", "t.json", *shared))
    texts = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    texts |= {each.stdout + each.stderr: (each.stdout + each.stderr).encode() for each in results}
    assert [place for place, text in texts.items() if any(part.encode() in text for part in PASSWORD_PARTS)] == []
