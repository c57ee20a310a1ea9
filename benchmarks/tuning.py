"""Tuning beside RL Zoo's tuner, and what pruning saves: `python -m benchmarks.tuning [rate] [pruning]`.

rate: both train the same list of settings for PPO on Pendulum, one run a trial, with the same evaluations and no
pruning. CPU time is that of the whole command: for us it includes MLflow, optuna.db and the plots. The ceiling is
the ratio if nothing but learning and simulating cost any time.

pruning: the same randomly drawn trials of the built-in study under each pruner, each in a new store. The share is the
CPU time saved over the steps saved. No pruner can save what a command costs with nothing left to train, and the ceiling
is the rest. Every trial also builds its models, so the share is higher the more of the time goes into learning.
"""

import argparse
import itertools
import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measure import RLATHLON, in_new_process, with_cpu_seconds
from rlathlon.tracking.store import Store

STEPS, EVALUATIONS, EPISODES = 49_152, 4, 5
FIXED = {"n_envs": 4, "n_steps": 1024, "gamma": 0.9}
GRID: dict[str, list[Any]] = {"learning_rate": [3e-4, 1e-3, 3e-3], "batch_size": [64, 128], "n_epochs": [5, 10]}
SETTINGS = [dict(zip(GRID, point, strict=True)) for point in itertools.product(*GRID.values())]
PRUNING_TRIALS = 24


def tune(study: str, store: Path, *changes: str) -> dict[str, Any]:
    command = [*RLATHLON, "tune", study, "--store", str(store), "--jobs", "1", "--json", "--tracking-uri", "store"]
    command += [word for change in ("test_seeds=[]", *changes) for word in ("--set", change)]
    return dict(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))


def zoo_tuner(folder: str) -> list[float]:
    """RL Zoo's own command, with only its sampling function replaced."""
    import optuna
    from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER

    HYPERPARAMS_SAMPLER["ppo"] = lambda trial, *_: SETTINGS[trial.suggest_int("settings", trial.number, trial.number)]
    settings = Path(folder, "ppo.yml")
    settings.write_text(json.dumps({"Pendulum-v1": FIXED | {"policy": "MlpPolicy", "n_timesteps": STEPS}}))
    storage = f"sqlite:///{folder}/zoo.db"
    sys.argv = ["train", "--algo", "ppo", "--env", "Pendulum-v1", "--conf-file", str(settings), "--log-folder", folder]
    sys.argv += ["-optimize", "--n-trials", str(len(SETTINGS)), "--sampler", "random", "--pruner", "none"]
    sys.argv += ["--n-evaluations", str(EVALUATIONS), "--eval-episodes", str(EPISODES), "--no-optim-plots"]
    sys.argv += ["--storage", storage, "--study-name", "zoo", "--device", "cpu", "--num-threads", "1"]
    runpy.run_module("rl_zoo3.train", run_name="__main__")
    return [trial.value for trial in optuna.load_study(study_name="zoo", storage=storage).trials]


def rate(folder: Path) -> None:
    study = {"algorithm": {"id": "ppo", "preset": False, "params": FIXED}, "tasks": "Pendulum-v1", "steps": STEPS}
    study |= {"seeds": 1, "sampler": "grid", "space": GRID}
    study |= {"evaluation": {"every": STEPS // EVALUATIONS, "episodes": EPISODES}}
    (folder / "study.json").write_text(json.dumps(study))
    tune(str(folder / "study.json"), folder / "compiling", "trials=1", "steps=1")
    result, our_seconds = with_cpu_seconds(tune, str(folder / "study.json"), folder / "rate")
    zoo_scores, zoo_seconds = with_cpu_seconds(in_new_process, "benchmarks.tuning:zoo_tuner", str(folder))
    learning = sum(row.cpu_seconds for row in Store(folder / "rate").rows_of(None))
    print(f"{len(SETTINGS)} trials of {STEPS:,} steps (ceiling {zoo_seconds / learning:.0f}x)")
    for name, scores, seconds in (
        ("rlathlon", [trial["score"] for trial in result["trials"]], our_seconds),
        ("RL Zoo", zoo_scores, zoo_seconds),
    ):
        assert len(scores) == len(SETTINGS)
        hourly, ratio = len(scores) / seconds * 3600, zoo_seconds / seconds
        print(
            f"  {name}: {hourly:.0f} trials per CPU hour, {ratio:.1f}x; median score {median(scores):.0f}", flush=True
        )


def pruning(folder: Path) -> None:
    def search(pruner: str) -> tuple[dict[str, Any], float, int]:
        changes = (f"trials={PRUNING_TRIALS}", "sampler=random", f"pruner={pruner}")
        result, seconds = with_cpu_seconds(tune, "ppo-pendulum", folder / pruner, *changes)
        return result, seconds, sum(row.steps for row in Store(folder / pruner).rows_of(None))

    def winner(result: dict[str, Any]) -> str:
        return f"winner: trial {result['best_trial']}, {result['tuning_score']:.0f}"

    tune("ppo-pendulum", folder / "compiling", "trials=1", "seeds=1")
    unpruned, all_seconds, all_steps = search("none")
    _, idle_seconds, _ = search("none")
    print(f"ppo-pendulum, {PRUNING_TRIALS} random trials (ceiling {1 - idle_seconds / all_seconds:.2f})")
    learning = sum(row.cpu_seconds for row in Store(folder / "none").rows_of(None))
    print(
        f"  none: {all_seconds:.0f} CPU s, of which {learning:.0f} learning and simulating, "
        f"and {idle_seconds:.1f} to repeat it; {winner(unpruned)}",
        flush=True,
    )
    for pruner in ("median", "hyperband"):
        result, seconds, steps = search(pruner)
        pruned = sum(trial["state"] == "pruned" for trial in result["trials"])
        time_saved, steps_saved = 1 - seconds / all_seconds, 1 - steps / all_steps
        print(
            f"  {pruner}: {pruned} pruned, {seconds:.0f} CPU s ({time_saved:.0%} saved), {steps_saved:.0%} of the "
            f"steps saved, a share of {time_saved / steps_saved:.2f}; {winner(result)}",
            flush=True,
        )


def main() -> None:
    parts = {"rate": rate, "pruning": pruning}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; default: all")
    for name in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
