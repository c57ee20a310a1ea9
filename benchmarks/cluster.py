"""What the cluster path costs, on a real Dask scheduler with TLS: `python -m benchmarks.cluster PART`.

overhead: the same runs of about a minute, on a local worker and on a Dask worker, in turns.
traffic: 200 real Dask workers in one process, whose runs only pretend to train. They report, write curves and
checkpoints at a real run's rates, and end with its files. The command is a whole `run`, with MLflow and no report.
mirror: MLflow's side alone. It copies finished runs, which are all copies of one real run, to a new database.
"""

import argparse
import asyncio
import dataclasses
import json
import os
import pickle
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.local_cluster import LOOPBACK, Machines, leave_the_network
from benchmarks.measure import RLATHLON
from rlathlon.training.events import Event

WORKERS = 200
_TICK, _RECORD_SECONDS, _CHECKPOINT_SECONDS, _MODEL_BYTES = 0.25, 1.0, 60.0, 150_000


def overhead(folder: Path, steps: int, rounds: int) -> None:
    with closing(Machines(folder / "machines")) as machines:
        machines.add_worker("a")
        dask = [psutil.Process(process.pid) for process in machines.processes.values()]

        def timed(name: str, steps: int, *more: str) -> tuple[float, float]:
            def cpu() -> float:
                return sum(os.times()[2:4]) + sum(sum(process.cpu_times()[:4]) for process in dask)

            command = [sys.executable, "-m", "rlathlon", "train", "ppo", "box2d/LunarLander", f"--steps={steps}", "-j1"]
            command += ["--set=seeds=2", "--set=report=false", f"--store={folder / name}", *more]
            began, cpu_before = time.monotonic(), cpu()
            subprocess.run(command, check=True, capture_output=True, env=os.environ | machines.environment)
            return time.monotonic() - began, cpu() - cpu_before

        timed("warm", 1, "--cluster", machines.address)
        pairs = [(timed(f"a{n}", steps), timed(f"b{n}", steps, "--cluster", machines.address)) for n in range(rounds)]
    for index, kind in enumerate(("wall", "CPU")):
        seconds = ", ".join(f"{here[index]:.0f} and {there[index]:.0f}" for here, there in pairs)
        print(f"{kind}: {median(there[index] / here[index] for here, there in pairs) - 1:+.1%} ({seconds} s)")


class PretendingProcess:
    """Stands in for a `WorkerProcess`. A run lasts a second for every 64 steps of its budget."""

    def __init__(self, answers: Any, *_: Any, **__: Any) -> None:
        self._answers = answers

    def send(self, pickled: bytes) -> None:
        threading.Thread(target=lambda: self._answers.put((self, self._do(pickle.loads(pickled)))), daemon=True).start()

    def _do(self, job: Any) -> Any:
        from rlathlon.execution.cluster.fitness import Fitness
        from rlathlon.tracking.journal import Record
        from rlathlon.tracking.run_folder import RunFolder, Status
        from rlathlon.training.provenance import machine

        if not hasattr(job, "spec"):
            return Fitness()
        spec, folder, began = job.spec, RunFolder(job.folder), time.time()
        folder.checkpoints.mkdir(parents=True, exist_ok=True)

        def write(path: Path, value: Any) -> None:
            (partial := folder.path / ".partial").write_bytes(
                value if type(value) is bytes else json.dumps(value).encode()
            )
            partial.replace(path)

        write(folder.spec, spec.to_json())
        write(folder.provenance, machine() | {"git": None})
        self._answers.put((self, Event(spec.id, "started")))
        for tick in range(1, int(spec.steps / 64 / _TICK) + 1):
            time.sleep(max(0.0, began + tick * _TICK - time.time()))
            self._answers.put((self, Event(spec.id, "progress", step := 16 * tick)))
            if tick % (_RECORD_SECONDS / _TICK) == 0:
                metrics = {f"train/metric_{index}": float(tick) for index in range(10)}
                folder.journal.append(Record("train", step, time.time(), tick * _TICK, metrics))
            if tick % 20 == 1:
                write(folder.path / "status.json", vars(Status("running", step, started=began)))
            if tick % (_CHECKPOINT_SECONDS / _TICK) == 0:
                write(folder.checkpoint(step), bytes(3 * _MODEL_BYTES))
        write(folder.final.model, bytes(_MODEL_BYTES))
        write(folder.score(spec.evaluation.score_key), {"score": 1.0, "episodes": 1, "metrics": {"score": 1.0}})
        write(folder.path / "status.json", vars(Status("done", spec.steps, 1.0, began, time.time())))
        return Event(spec.id, "done", spec.steps, 1.0)

    def has_ended(self) -> bool:
        return False

    def ask_to_stop(self) -> None: ...

    def kill(self) -> None: ...


async def serve_pretending_workers(address: str) -> None:
    from distributed import Worker

    from rlathlon.execution.cluster import agent

    vars(agent)["WorkerProcess"] = PretendingProcess
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * WORKERS))
    settings = {"nthreads": 1, "host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "memory_limit": 0}
    workers = [await Worker(address, **settings) for _ in range(WORKERS)]
    await asyncio.gather(*(worker.finished() for worker in workers))


class Meter:
    """An observer of the coordinator, which is this process."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._process, self.done, self.delays = folder, psutil.Process(), 0, list[float]()

    def planned(self, plan: Any, rows: Any, cores: int) -> None:
        self._runs, self.began, self.cpu_before = len(rows), time.monotonic(), time.process_time()

    def note(self, text: str) -> None:
        print(text[:200], file=sys.stderr)

    def searching(self, *_: Any) -> None: ...

    def event(self, event: Any) -> None:
        from rlathlon.tracking.store import Store

        if event.kind in ("failed", "note"):
            self.note(event.message)
        if event.kind == "done":
            self.done += 1
            self.delays.append(time.time() - (Store(self._folder).run(event.run_id).written_status().ended or 0))
            self.seconds, self.cpu = time.monotonic() - self.began, time.process_time() - self.cpu_before
            if self.done % 1000 == 0 and self.done in (1000, 2000, 5000, self._runs):
                print(f"  after {self.done:,} runs: {self._process.memory_info().rss / 1e6:.0f} MB", flush=True)


def traffic(folder: Path, cases: list[str]) -> None:
    with closing(Machines(folder / "machines")) as machines:
        os.environ.update(machines.environment)
        from distributed import Client

        from rlathlon.suites.coordinator import Launch
        from rlathlon.suites.files.loading import load_suite
        from rlathlon.suites.running import run_suite

        # Each worker's own watch on the process would be repeated 200 times in it.
        quiet = {"WORKER__PROFILE__ENABLED": "False", "ADMIN__TICK__INTERVAL": "5s", "ADMIN__TICK__LIMIT": "1h"}
        quiet |= {"ADMIN__SYSTEM_MONITOR__INTERVAL": "1h", "ADMIN__SYSTEM_MONITOR__GIL__ENABLED": "False"}
        environment = {f"DASK_DISTRIBUTED__{name}": value for name, value in quiet.items()}
        command = [sys.executable, "-m", "benchmarks.cluster", "pretend", machines.address]
        machines.start("workers", command, environment | {"PYTHONPATH": os.pathsep.join(sys.path)})
        scheduler = psutil.Process(machines.processes["scheduler"].pid)
        with Client(machines.address) as client:
            client.wait_for_workers(WORKERS, 900)
            for case in cases:
                runs, seconds = map(int, case.split("x"))
                algorithm = {"id": "ppo", "preset": False, "params": {"n_steps": 64}}
                suite = {"name": case, "tasks": ["classic/CartPole"], "algorithms": [algorithm], "seeds": runs}
                suite |= {"steps": 64 * seconds, "report": False}
                print(f"{runs:,} runs of {seconds} s", flush=True)
                meter, scheduler_before = Meter(folder / case), sum(scheduler.cpu_times()[:2])
                run_suite(load_suite(suite), Launch(folder / case, cluster=client), meter)
                busy, delays = runs * seconds / WORKERS / meter.seconds, sorted(meter.delays)
                print(
                    f"  {meter.done / meter.seconds:.1f} runs a second, workers {busy:.0%} busy; a result reached the "
                    f"store in {median(delays):.1f} s (at most {delays[-1]:.1f}); of a core, the coordinator took "
                    f"{meter.cpu / meter.seconds:.0%} and the scheduler "
                    f"{(sum(scheduler.cpu_times()[:2]) - scheduler_before) / meter.seconds:.0%}; MLflow was complete "
                    f"{time.monotonic() - meter.began - meter.seconds:.0f} s later (target: 60); at most "
                    f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB",
                    flush=True,
                )


def mirror(folder: Path, runs: int) -> None:
    from rlathlon.tracking.manifest import Manifest
    from rlathlon.tracking.mlflow.database import sqlite_uri
    from rlathlon.tracking.mlflow.mirror import Mirror
    from rlathlon.tracking.mlflow.target import Target
    from rlathlon.tracking.store import Store

    command = [*RLATHLON, "train", "ppo", "classic/CartPole", "--steps=2560", f"--store={folder / 'one'}"]
    subprocess.run([*command, "--set=report=false", "--tracking-uri=store"], check=True, capture_output=True)
    [example] = Store(folder / "one").manifest("train").members
    # The slow one gets fewer runs, which only flatters it.
    for name, count, uri in (("the store's", runs, None), ("MLflow's client", 50, sqlite_uri(folder / "other.db"))):
        store = Store(folder / name).create()
        members = tuple(dataclasses.replace(example, id=f"{seed:016x}", seed=seed) for seed in range(count))
        for member in members:
            shutil.copytree(Store(folder / "one").run(example.id).path, store.run(member.id).path)
        copier = Mirror(Target(store, uri), store.save_manifest(Manifest("mirror", members)))
        began, cpu_before = time.monotonic(), time.process_time()
        copier.sync_all()
        wall, cpu = (time.monotonic() - began) / count * 1000, (time.process_time() - cpu_before) / count * 1000
        print(f"{name}, {count:,} runs: {wall:.1f} ms a run, of which {cpu:.1f} on the CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["overhead", "traffic", "mirror", "pretend"])
    parser.add_argument("cases", nargs="*", default=["400x70", "10000x1"], help="for traffic: RUNSxSECONDS")
    parser.add_argument("--steps", type=int, default=786_432)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=2000, help="for mirror")
    arguments = parser.parse_args()
    if arguments.part == "pretend":
        asyncio.run(serve_pretending_workers(arguments.cases[0]))
        return
    leave_the_network()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.part == "overhead":
            overhead(Path(folder), arguments.steps, arguments.rounds)
        elif arguments.part == "mirror":
            mirror(Path(folder), arguments.runs)
        else:
            traffic(Path(folder), arguments.cases)


if __name__ == "__main__":
    main()
