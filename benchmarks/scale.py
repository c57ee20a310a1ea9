"""Planning and `status` for many runs: `python -m benchmarks.scale`.

Planning is timed after one small plan has paid for the imports. `status` is a whole process, on finished runs that
are copies of one real run.
"""

import shutil
import subprocess
import tempfile
import time
from statistics import median
from typing import Any

import rlathlon
from benchmarks.measure import RLATHLON
from rlathlon.execution.executor import Executor
from rlathlon.suites.files.loading import load_suite
from rlathlon.suites.planning.plan import Plan, make_plan
from rlathlon.tracking.store import Store

TASKS = ["classic/CartPole", "classic/Acrobot", "box2d/LunarLander", "mujoco/Hopper", "mujoco/Ant"]
# Tasks, the setting in which the algorithms differ, their number, and seeds.
SHAPES = [
    (TASKS, "n_epochs", 20, 10),
    (TASKS, "n_epochs", 200, 10),
    (TASKS, "n_epochs", 40, 5),
    (TASKS, "ent_coef", 200, 1),
    ([task for task in rlathlon.tasks() if task.startswith("atari/")][:100], "n_epochs", 2, 5),
]


def suite(tasks: list[str], setting: str, variants: int, seeds: int) -> dict[str, Any]:
    algorithms = [{"id": "ppo", "label": f"ppo {n}", "params": {setting: n + 1}} for n in range(variants)]
    budget = {"seeds": seeds, "steps": 256, "evaluation": {"deterministic": True}}
    return {"name": "scale", "tasks": tasks, "algorithms": algorithms} | budget


def status_seconds(plan: Plan, finished: Store) -> float:
    with tempfile.TemporaryDirectory() as folder:
        store, [example] = Store(folder).create(), (finished.path / "runs").iterdir()
        store.save_manifest(plan.manifest)
        for run_id in plan.specs:
            shutil.copytree(example, store.run(run_id).path, ignore=shutil.ignore_patterns("*.zip", "*.jsonl"))
        times = []
        for _ in range(3):
            start = time.perf_counter()
            shown = subprocess.run([*RLATHLON, "status", "--store", folder], check=True, capture_output=True).stdout
            times.append(time.perf_counter() - start)
        assert shown.count(b" done ") == len(plan.specs)
    return median(times)


def main() -> None:
    print("Seconds (target: planning 1,000 runs in under 2)")
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder).create()
        for tasks, setting, variants, seeds in SHAPES:
            with Executor(store, 1) as executor:  # a new worker remembers nothing of the last plan
                executor.advance(
                    *make_plan(
                        load_suite(suite(["classic/MountainCar"], "gamma", 1, 1)), executor.in_worker()
                    ).specs.values()
                )
                assert list(executor.events())[-1].kind == "done"
                start = time.perf_counter()
                plan = make_plan(load_suite(suite(tasks, setting, variants, seeds)), executor.in_worker())
                planning = time.perf_counter() - start
            shape = f"{len(plan.specs):6,} runs ({len(tasks)} tasks x {variants} values of {setting} x {seeds} seeds)"
            print(f"  {shape}: planning {planning:.2f} s, status {status_seconds(plan, store):.2f} s", flush=True)


if __name__ == "__main__":
    main()
