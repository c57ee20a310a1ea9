"""Our presets beside RL Zoo's published scores: `python -m benchmarks.reproduction [ROW...] [--stock] [--store DIR]`.

It does what is left, and prints each row of the manual's scores when it is done. ROW is a part of a row's name,
such as `mujoco` or `Acrobot dqn`. `--stock` compares with stock SB3, on the same settings, seeds and scoring.
"""

import argparse
import tempfile
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import rlathlon
from benchmarks.baselines import baselines
from benchmarks.equivalence import mean_height
from rlathlon.algorithms.catalogue import ALGORITHMS
from rlathlon.reports.statistics.summary import mean_estimate


class Row(NamedTuple):
    task: str
    algorithm: str
    steps: str
    seeds: int
    published: float | None  # from benchmark.md of DLR-RM/rl-baselines3-zoo at 22e3ff2; None where it has no such run
    zoo: dict[str, object] | None = None  # Zoo's settings, in place of the preset
    use_sde: bool = False  # Zoo's gSDE, on top of the preset
    hide_velocities: bool = False

    @property
    def label(self) -> str:
        changes = {
            " with Zoo's settings": self.zoo,
            " with gSDE": self.use_sde,
            ", no velocities": self.hide_velocities,
        }
        return self.algorithm + "".join(words for words, applies in changes.items() if applies)


ZOO_HOPPER: dict[str, object] = {
    "normalize": True, "n_steps": 512, "batch_size": 32, "n_epochs": 5, "gamma": 0.999, "gae_lambda": 0.99,
    "learning_rate": 9.80828e-5, "ent_coef": 2.29519e-3, "vf_coef": 0.835671, "max_grad_norm": 0.7,
    "policy_kwargs": {"net_arch": [256, 256], "activation_fn": "ReLU", "log_std_init": -2, "ortho_init": False},
}  # fmt: skip

ROWS = [
    Row("classic/CartPole", "ppo", "100k", 5, 500),
    Row("classic/CartPole", "a2c", "500k", 5, 500),
    Row("classic/CartPole", "trpo", "100k", 5, 500),
    Row("classic/CartPole", "dqn", "50k", 3, 500),
    Row("classic/Acrobot", "ppo", "1M", 5, -73.5),
    Row("classic/Acrobot", "a2c", "500k", 5, -83.4),
    Row("classic/Acrobot", "trpo", "100k", 5, -83.1),
    Row("classic/Acrobot", "dqn", "100k", 3, -76.6),
    Row("classic/MountainCar", "ppo", "1M", 5, -110.4),
    Row("classic/MountainCar", "a2c", "1M", 5, -111.3),
    Row("classic/MountainCar", "trpo", "100k", 5, -107.3),
    Row("classic/MountainCar", "dqn", "120k", 3, -100.8),
    Row("box2d/LunarLander", "ppo", "1M", 5, 242.1),
    Row("box2d/LunarLander", "a2c", "200k", 5, 155.8),
    Row("box2d/LunarLander", "trpo", "200k", 5, 133.2),
    Row("box2d/LunarLander", "dqn", "100k", 3, 154.4),
    Row("classic/Pendulum", "sac", "20k", 3, -157.0),
    Row("classic/Pendulum", "td3", "20k", 3, -151.9),
    Row("classic/Pendulum", "ddpg", "20k", 3, -152.1),
    Row("mujoco/Hopper", "ppo", "1M", 3, 2410.4, ZOO_HOPPER),
    Row("mujoco/Hopper", "ppo", "1M", 3, None),
    Row("mujoco/Walker2d", "ppo", "1M", 5, 3478.8),
    Row("mujoco/HalfCheetah", "ppo", "1M", 3, 5819.1),
    Row("mujoco/HalfCheetah", "sac", "50k", 1, None),
    Row("classic/Pendulum", "ppo", "100k", 5, -172, use_sde=True),
    Row("classic/Pendulum", "tqc", "20k", 5, -151),
    Row("classic/Pendulum", "crossq", "20k", 5, None),
    Row("classic/CartPole", "recurrent-ppo", "100k", 5, 500, hide_velocities=True),
    Row("classic/CartPole", "ppo", "100k", 5, None, hide_velocities=True),
    Row("classic/CartPole", "pqn", "500k", 5, None),
    Row("classic/CartPole", "qrdqn", "50k", 5, None),
    Row("robotics/FetchReach", "tqc", "20k", 5, -1.7),
    Row("minigrid/DoorKey-5x5", "ppo", "100k", 5, None),
    Row("dmc/cartpole-swingup", "sac", "100k", 5, None),
]


def episodes_of(task: str) -> int:
    return 100 if task.startswith(("classic/", "minigrid/", "robotics/")) else 20


def suite_of(row: Row, *, stock: bool) -> dict[str, object]:
    algorithm = f"sb3:{ALGORITHMS[row.algorithm].class_name}" if stock else row.algorithm
    settings = {"preset": False, "params": row.zoo} if row.zoo else {"preset": row.algorithm}
    settings |= {"params": {"use_sde": True, "sde_sample_freq": 4}} if row.use_sde else {}
    return {
        "name": f"reproduction {row.task} {row.label}{', stock' if stock else ''}",
        "tasks": {"id": row.task, "options": {"hide_velocities": True}} if row.hide_velocities else row.task,
        "algorithms": {"id": algorithm, **settings},
        "seeds": row.seeds,
        "steps": row.steps,
        "evaluation": {"episodes": 2, "final_episodes": episodes_of(row.task)},
        "report": False,
    }


@cache
def baselines_of(task: str) -> str:
    return " | ".join(map(rounded, baselines(task, episodes_of(task))))


def rounded(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 50 else f"{score:.1f}" if abs(score) >= 1 else f"{score:.2f}"


def estimate_of(row: Row, store: str | None) -> str:
    """Beside the runs that are done. It trains nothing."""
    suite = suite_of(row, stock=False)
    runs = rlathlon.run(suite, store, dry_run=True, progress=False)
    with tempfile.TemporaryDirectory() as empty:
        estimated = rlathlon.run(suite, empty, dry_run=True, progress=False)["estimated_cpu_seconds"].mean()
    taken = runs.loc[runs["state"] == "done", "cpu_seconds"].mean()
    beside = "and no run is done" if pd.isna(taken) else f"or {estimated / taken:.2f} times what it took"
    return f"{row.task} {row.label}: {estimated:,.0f} s estimated, {beside}"


def finished_runs(row: Row, store: str | None, jobs: int | None, *, stock: bool = False) -> pd.DataFrame:
    runs = rlathlon.run(suite_of(row, stock=stock), store, jobs=jobs, progress=False)
    if (runs["state"] != "done").any():
        raise SystemExit(f"{row.task} {row.label}: {runs['error'].dropna().tolist()}")
    return runs


def beside_published(row: Row, runs: pd.DataFrame) -> list[str]:
    mean = mean_estimate(runs["score"].tolist())
    assert mean is not None
    interval = "" if mean.low is None or mean.high is None else f" ({rounded(mean.low)} to {rounded(mean.high)})"
    cells = [row.steps, rounded(mean.value) + interval, ", ".join(map(rounded, runs["score"]))]
    if runs["success_rate"].notna().all():
        cells[-1] += "; success " + ", ".join(f"{rate:.0%}" for rate in runs["success_rate"])
    cells += ["" if row.published is None else rounded(row.published), baselines_of(row.task)]
    return [*cells, f"{runs['cpu_seconds'].mean():,.0f}"]


def compared(ours: list[float], stock: list[float]) -> list[str]:
    """Both means, and the 95% Welch interval of our lead."""
    lead = stats.ttest_ind(ours, stock, equal_var=False).confidence_interval() if len(ours) > 1 else ()
    return [f"{rounded(np.mean(ours))}, {rounded(np.mean(stock))}", " to ".join(map(rounded, lead))]


def beside_stock(ours: pd.DataFrame, stock: pd.DataFrame) -> list[str]:
    """The curve's mean height is less at the mercy of the last update than the final score is."""
    scores = compared(ours["score"].tolist(), stock["score"].tolist())
    heights = compared([*map(mean_height, ours["dir"])], [*map(mean_height, stock["dir"])])
    return [str(len(ours)), *scores, *heights, f"{ours['cpu_seconds'].mean():,.0f}, {stock['cpu_seconds'].mean():,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[""])
    parser.add_argument("--stock", action="store_true")
    parser.add_argument("--estimates", action="store_true", help="hold --dry-run against the runs that are done")
    parser.add_argument("--seeds", type=int, help="in place of each row's own number")
    parser.add_argument("--store")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    for row in (row._replace(seeds=arguments.seeds or row.seeds) for row in ROWS):
        if not any(part in f"{row.task} {row.label}" for part in arguments.rows):
            continue
        if arguments.estimates:
            print(estimate_of(row, arguments.store), flush=True)
            continue
        ours = finished_runs(row, arguments.store, arguments.jobs)
        if arguments.stock:
            cells = beside_stock(ours, finished_runs(row, arguments.store, arguments.jobs, stock=True))
        else:
            cells = beside_published(row, ours)
        print("|", " | ".join([row.task, row.label, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
