"""Kills a running suite at random moments, and compares its end with an unbroken one: `python -m benchmarks.faults`.

It compares each run's weights, curves and score, and what MLflow has. A suite that ends early is compared, and the
kills go on in a new store. After the kills come SIGINT and SIGTERM, whose time to exit is measured.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.measure import RLATHLON
from rlathlon.tracking.mlflow.database import open_client
from rlathlon.tracking.store import Store

_REPLAY = {"learning_starts": 500, "buffer_size": 20_000, "prioritized_replay": True, "normalize": True}
SUITE = {
    "name": "faults",
    "tasks": [{"id": "classic/CartPole", "steps": 102_400}, {"id": "box2d/LunarLander", "steps": 40_960}],
    "algorithms": ["ppo", "a2c", {"id": "dqn", "preset": False, "params": _REPLAY}],
    "seeds": 2,
    "evaluation": {"episodes": 2},
    "checkpoint": {"every": 2500},
}
CREATION_KILLS, STOPS = 8, 6


def outcome(store: Store) -> dict[str, Any]:
    client = open_client(store)
    runs = client.search_runs([client.get_experiment_by_name("faults").experiment_id])
    found: dict[str, Any] = {"MLflow's runs": sorted(run.info.run_name for run in runs)}
    for row in store.rows_of("faults"):
        folder = store.run(row.id)
        weights = [zipfile.ZipFile(files.model).read("policy.pth") for files in (folder.final, folder.best)]
        curves = [(record.kind, record.step, sorted(record.metrics.items())) for record in folder.journal.records()]
        found[row.id] = [row.state, row.steps, row.score, weights, repr(curves)]
    for run in runs:
        keys = sorted(key for key in run.data.metrics if "cpu_seconds" not in key)
        points = [sorted((p.step, p.value) for p in client.get_metric_history(run.info.run_id, key)) for key in keys]
        found[f"{run.info.run_name} in MLflow"] = [run.info.status, keys, repr(points)]
    return found


class Command:
    def __init__(self, folder: Path, store: Store) -> None:
        self.store, self._log = store, folder / "log.txt"
        # With no cached empty database, MLflow's migrations really run, and can be cut short.
        environment = os.environ | {"XDG_CACHE_HOME": f"{store.path}-cache", "MLFLOW_TRACKING_URI": ""}
        with self._log.open("w") as log:
            command = [*RLATHLON, "run", str(folder / "suite.json"), "--store", str(store.path), "--jobs", "2"]
            self.process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=log)

    def wait_until(self, condition: Callable[[], bool], then: float) -> bool:
        """False if the command has ended meanwhile."""
        while self.process.poll() is None and not condition():
            time.sleep(0.002)
        time.sleep(then)
        return self.process.poll() is None

    def is_training(self) -> bool:
        return "started" in self._log.read_text()

    def strike(self, victim: str, number: int, dice: random.Random) -> float:
        """Seconds until all its processes are gone; 0 if only a worker was struck, and the command goes on."""
        workers, everyone = self.process.children(), [self.process, *self.process.children(recursive=True)]
        chosen = {"coordinator": [self.process], "worker": dice.sample(workers, min(1, len(workers)))}
        start = time.monotonic()
        for process in chosen.get(victim, everyone):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        if victim == "worker":
            return 0
        self.process.wait()
        while any(map(_is_alive, everyone)):
            time.sleep(0.01)
        return time.monotonic() - start


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


class Ordeal:
    def __init__(self, folder: Path, seed: int) -> None:
        self._folder, self._dice = folder, random.Random(seed)
        (folder / "suite.json").write_text(json.dumps(SUITE))
        self._expected = outcome(self._finish(Store(folder / "unbroken")))
        self._stores = [Store(folder / "0")]
        self._command: Command | None = None
        self.blows: Counter[str] = Counter()
        self.slowest: dict[str, float] = {}
        self.differences: list[str] = []
        self.compared = self.resumes = 0

    def strike(self, moment: str, victim: str, number: signal.Signals) -> None:
        while True:
            command = self._command = self._command or Command(self._folder, self._stores[-1])
            condition, longest = {
                "store creation": (command.store.path.exists, 0.01 if self._dice.random() < 0.3 else 5.0),
                "start-up": (lambda: True, 4.0),
                "training": (command.is_training, 3.0),
            }[moment]
            if command.wait_until(condition, self._dice.uniform(0, longest)):
                break
            self.compare()
        was_created = (command.store.path / "mlflow.db").exists()
        seconds = command.strike(victim, number, self._dice)
        self._command = command if victim == "worker" else None
        moment = "training" if moment == "store creation" and was_created else moment
        self.blows[f"{number.name} to {victim} during {moment}"] += 1
        self.slowest[number.name] = max(seconds, self.slowest.get(number.name, 0))

    def compare(self) -> None:
        if self._command is not None:
            self._command.process.wait()
        found = outcome(store := self._finish(self._stores[-1]))
        self.differences += [key for key, value in self._expected.items() if found.get(key) != value]
        self.compared += len(rows := store.rows_of("faults"))
        self.resumes += sum(len(store.run(row.id).status().resumes) for row in rows)
        self._stores.append(Store(self._folder / str(len(self._stores))))
        self._command = None

    def _finish(self, store: Store) -> Store:
        if Command(self._folder, store).process.wait():
            raise SystemExit((self._folder / "log.txt").read_text())
        return store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    dice = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as folder:
        ordeal = Ordeal(Path(folder), arguments.seed)
        for index in range(arguments.kills):
            is_early = index < CREATION_KILLS
            moment = "store creation" if is_early else dice.choices(["start-up", "training"], [1, 6])[0]
            ordeal.strike(moment, dice.choice(["coordinator", "all", *["worker"] * (not is_early)]), signal.SIGKILL)
        for index in range(STOPS):
            ordeal.strike("training", *[("coordinator", signal.SIGINT), ("all", signal.SIGTERM)][index % 2])
        ordeal.compare()
    for blow, count in sorted(ordeal.blows.items()):
        print(f"{count:3} x {blow}")
    print("Longest until every process was gone:", ", ".join(f"{n} {s:.1f} s" for n, s in ordeal.slowest.items()))
    print(
        f"{ordeal.compared} runs, resumed {ordeal.resumes} times. Different: {', '.join(ordeal.differences) or 'none'}"
    )
    raise SystemExit(bool(ordeal.differences or not ordeal.resumes))


if __name__ == "__main__":
    main()
