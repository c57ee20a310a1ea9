"""The commands that tidy, combine and hand over, on 10,000 made-up runs: `python -m benchmarks.upkeep [RUNS]`.

Each is timed as a whole process, in CPU seconds, beside a plain copy of the store's run folders. MLflow has all runs.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.made_up import made_up_run, made_up_suite
from benchmarks.measure import RLATHLON
from rlathlon.tracking.store import Store

TASKS = ["classic/CartPole", "classic/Acrobot", "classic/Pendulum", "classic/MountainCar", "box2d/LunarLander"]
SEEDS = 10


def seconds(folder: str, *command: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    runs = int(sys.argv[1]) if sys.argv[1:] else 10_000
    cells = [
        (task, f"a{index}", seed)
        for task in TASKS
        for index in range(runs // len(TASKS) // SEEDS)
        for seed in range(SEEDS)
    ]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "runs"))
        members = [made_up_run(store, *cell, range(cell[2], cell[2] + 11), has_training_curves=False) for cell in cells]
        made_up_suite(store, "many", members)
        points = (
            f"{task},{name},{seed},{1000 * step},{step + seed}.5\n" for task, name, seed in cells for step in range(11)
        )
        Path(folder, "table.csv").write_text("task,algorithm,seed,step,score\n" + "".join(points))
        seconds(folder, *RLATHLON, "sync")
        copying = seconds(folder, "cp", "-r", "runs/runs", "copy")
        print(f"{len(members):,} runs. A plain copy takes {copying:.1f} s", flush=True)
        for command in (
            "status",
            "merge runs --store merged",
            "import table.csv --name theirs --returns evaluation",
            "bundle theirs --out theirs.zip",
            "rename many renamed",
            "clean --yes",
            "delete renamed --yes",
        ):
            taken = seconds(folder, *RLATHLON, *command.split())
            print(f"{command.split()[0]}: {taken:.1f} s, {taken / copying:.1f} times the copy", flush=True)


if __name__ == "__main__":
    main()
