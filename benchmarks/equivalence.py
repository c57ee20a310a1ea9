"""Whether ours learn as quickly, per step, as stock SB3's: `python -m benchmarks.equivalence [--store DIR]`.

The measure is the mean height of the evaluation curve (its area over the budget), on budgets too short to saturate.
The difference has a 95% Welch interval over seeds, and is given as a share of stock SB3's gain over random play.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

import rlathlon
from rlathlon.reports.statistics.curves import Curve
from rlathlon.tracking.run_folder import RunFolder

TOLERATED_LOSS = 0.15
# Algorithm, task, steps, seeds, settings.
COMPARISONS = [
    ("PPO", "classic/CartPole", 8192, 30, {"n_steps": 512}),
    (
        "DQN", "classic/CartPole", 12_288, 30,
        {"learning_rate": 2.3e-3, "batch_size": 64, "gamma": 0.9, "learning_starts": 500, "train_freq": 256,
         "gradient_steps": 64, "target_update_interval": 10, "exploration_fraction": 0.3,
         "exploration_final_eps": 0.04},
    ),
    (
        "SAC", "classic/Pendulum", 6400, 15,
        {"learning_rate": 3e-3, "gamma": 0.95, "batch_size": 100, "policy_kwargs": {"net_arch": [64, 64]}},
    ),
]  # fmt: skip


def mean_height(folder: str) -> float:
    curve = Curve.of(RunFolder(Path(folder)))
    return curve.mean_height(curve.steps[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--store")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--seeds", type=int, help="for every algorithm, in place of its own number")
    arguments, undecided = parser.parse_args(), False
    for algorithm, task, steps, own_seeds, params in COMPARISONS:
        seeds = arguments.seeds or own_seeds
        entries = [{"id": name, "preset": False, "params": params} for name in (algorithm, f"sb3:{algorithm}")]
        suite = {"name": f"equivalence {algorithm}", "tasks": task, "algorithms": entries, "seeds": seeds}
        suite |= {"steps": steps, "evaluation": {"every": steps // 16, "episodes": 10}}
        runs = rlathlon.run(suite, arguments.store, jobs=arguments.jobs, progress=False)
        if (runs["state"] != "done").any():
            raise SystemExit(f"a run failed: {runs['error'].dropna().tolist()}")
        ours, stock = ([*map(mean_height, folders)] for _, folders in runs.groupby("algorithm", sort=False)["dir"])
        random = rlathlon.describe(task)["reference"]["random"]
        gain = np.mean(stock) - random
        low, high = np.divide(stats.ttest_ind(ours, stock, equal_var=False).confidence_interval(), gain)
        rules_out = gain > 0 and low > -TOLERATED_LOSS
        undecided |= not rules_out
        print(
            f"{algorithm} on {task}, {seeds} seeds, {steps:,} steps: "
            f"ours {np.mean(ours):.1f}, SB3 {np.mean(stock):.1f}, random {random}; "
            f"difference {low:+.1%} to {high:+.1%} of the gain, which "
            f"{'rules' if rules_out else 'does NOT rule'} out a loss of {TOLERATED_LOSS:.0%}",
            flush=True,
        )
    raise SystemExit(undecided)


if __name__ == "__main__":
    main()
