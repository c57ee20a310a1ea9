"""How well the intervals cover, and how long a report takes: `python -m benchmarks.reports [coverage] [time]`.

coverage: of the true value by a 95% interval, in seeded simulations, beside the plain percentile bootstrap's.
time: the whole `rlathlon report` command on 1,000 made-up runs, beside a process that only imports what it needs.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np

import rlathlon
from benchmarks.made_up import made_up_run, made_up_suite
from benchmarks.measure import RLATHLON
from rlathlon.reports.statistics import aggregates
from rlathlon.reports.statistics.summary import mean_estimate
from rlathlon.tracking.store import Store

Draw = Callable[[np.random.Generator, int], np.ndarray]  # five tasks' scores, as (tasks, seeds)
_MEANS, _SPREADS = np.array([[0.2, 0.4, 0.5, 0.7, 0.9], [0.1, 0.3, 0.15, 0.2, 0.25]])[..., None]
_SUCCESS = np.array([0.5, 0.3, 0.6, 0.8, 0.7])[:, None]
WORLDS: dict[str, Draw] = {
    "Gaussian, alike": lambda dice, seeds: dice.normal(0.5, 0.2, (5, seeds)),
    "Gaussian, unlike": lambda dice, seeds: dice.normal(_MEANS, _SPREADS, (5, seeds)),
    # A seed either learns the task or does not.
    "two peaks": lambda dice, seeds: dice.normal(dice.random((5, seeds)) < _SUCCESS, 0.05),
}


def coverage_of(
    world: str, seeds: int, experiments: int, keys: tuple[str, ...], *, plain: bool = False
) -> dict[str, float]:
    """For the first task's mean, and for the aggregates called `keys`."""
    dice, draw = np.random.default_rng(seeds), WORLDS[world]
    population = list(draw(dice, 200_000))
    truths = {"task": population[0].mean()} | {key: aggregates.AGGREGATES[key](population) for key in keys}
    covered = dict.fromkeys(truths, 0)
    for _ in range(experiments):
        tasks = list(draw(dice, seeds))
        if plain:
            drawn = [dice.choice(task, (500, seeds)) for task in tasks]
            values = {"task": drawn[0].mean(1)} | {key: aggregates.AGGREGATES[key](drawn) for key in keys}
            bounds = {key: np.percentile(each, [2.5, 97.5]) for key, each in values.items()}
        else:
            found = {key: aggregates.bootstrapped(aggregates.AGGREGATES[key], tasks, 500) for key in keys}
            bounds = {key: (each.low, each.high) for key, each in (found | {"task": mean_estimate(tasks[0])}).items()}
        for key, (low, high) in bounds.items():
            covered[key] += low <= truths[key] <= high
    return {key: count / experiments for key, count in covered.items()}


def coverage(experiments: int = 1500) -> None:
    keys = tuple(aggregates.AGGREGATES)
    print(f"Coverage in {experiments:,} experiments, 500 resamples; the percentile bootstrap's in brackets")
    for world in WORLDS:
        for seeds in (3, 5, 10):
            ours, plain = (coverage_of(world, seeds, experiments, keys, plain=plain) for plain in (False, True))
            shares = ", ".join(f"{key} {ours[key]:.1%} ({plain[key]:.0%})" for key in ours)
            print(f"  {world}, {seeds} seeds: {shares}", flush=True)


def report_time() -> None:
    def seconds(*command: str) -> float:
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start

    games, dice = [task for task in rlathlon.tasks() if task.startswith("atari/")], np.random.default_rng(0)
    print(
        f"Imports alone: {seconds(sys.executable, '-c', 'import rlathlon.reports.report'):.1f} s (target: under 30 s)"
    )
    for tasks, algorithms, seeds in ((10, 10, 10), (50, 4, 5)):
        with tempfile.TemporaryDirectory() as folder:
            store = Store(folder)
            members = [
                made_up_run(store, task, f"algorithm {index}", seed, dice.random(11).cumsum().tolist())
                for task in games[:tasks]
                for index in range(algorithms)
                for seed in range(seeds)
            ]
            made_up_suite(store, "large", members)
            taken = seconds(*RLATHLON, "report", "large", "--store", folder, "--out", f"{folder}/out")
        print(f"  {tasks} tasks x {algorithms} algorithms x {seeds} seeds: {taken:.1f} s", flush=True)


def main() -> None:
    parts: dict[str, Callable[[], None]] = {"coverage": coverage, "time": report_time}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; default: all")
    for name in parser.parse_args().parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
