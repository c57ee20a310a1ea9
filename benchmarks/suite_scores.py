"""What a built-in suite learns, beside its baselines: `python -m benchmarks.suite_scores SUITE [--store DIR]`.

It does what is left of the suite, and exits with 1 if a goal is missed. Figures are medians over seeds.
"""

import argparse
import json
from pathlib import Path
from statistics import median

import rlathlon
from benchmarks.baselines import baselines
from rlathlon.suites.files.overrides import parse_overrides

# By task: the algorithms, the metric, and the range that its median must lie in.
GOALS = {
    "atari/Pong": (["dqn"], "score", 18, None),
    "ple/FlappyBird": (["ppo", "dqn"], "info/pipes", 20, None),
    "ple/Catcher": (["ppo", "dqn"], "info/fruit", 50, None),
    "ple/Snake": (["ppo", "dqn"], "info/fruit", 5, None),
    "minatar/Breakout": (["ppo", "dqn"], "score", 5, None),
    "board/TicTacToe": (["ppo", "dqn", "ppo-self-play"], "info/loss", None, 0.03),
    "transfer/Hopper": (["ompo"], "score", 370, None),
    "malmo/CliffWalking": (["dqn"], "score", 87, None),
    "malmo/HillDescent": (["dqn"], "success_rate", 0.9, None),
    "muscle/Elbow": (["parallel-ddpg"], "success_rate", 0.9, None),
    "muscle/Walk": (["sac"], "info/distance", 10, None),
    "muscle/Run": (["sac"], "info/distance", 5, None),
    "torcs/g-track-1": (["ddpg", "td3"], "info/laps", 1, None),
    "torcs/g-track-2": (["td3"], "success_rate", 0.5, None),
}
# The baselines' episodes, by the start of a task's name.
EPISODES = {"board/": 1000, "muscle/Run": 20, "torcs/": 20, "": 100}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite")
    parser.add_argument("--store")
    parser.add_argument("--set", action="append", dest="assignments", metavar="KEY=VALUE")
    arguments, missed = parser.parse_args(), False
    runs = rlathlon.run(arguments.suite, arguments.store, overrides=parse_overrides(arguments.assignments or ()))
    for task, on_task in runs.groupby("task", sort=False):
        options = json.loads((Path(on_task["dir"].iloc[0]) / "spec.json").read_text())["options"]
        episodes = next(count for start, count in EPISODES.items() if str(task).startswith(start))
        random, constant = baselines(str(task), episodes, options=options)
        print(f"{task}: random {random:.3g}, best constant action {constant:.3g}")
        for algorithm, seeds in on_task.groupby("algorithm", sort=False):
            scores = ", ".join(f"{score:.4g}" for score in seeds["score"])
            line = f"  {algorithm}: {seeds['score'].median(skipna=False):.4g} ({scores})"
            line += f" in at most {seeds['cpu_seconds'].max():.0f} CPU s"
            bound, metric, low, high = GOALS.get(str(task), ([], "", None, None))
            if algorithm in bound:
                files = (Path(run.dir) / f"score-{run.score_key}.json" for run in seeds.itertuples())  # type: ignore[arg-type]
                reached = median(json.loads(file.read_text())["metrics"][metric] for file in files)
                is_met = (low is None or reached >= low) and (high is None or reached < high)
                missed |= not is_met
                line += f"; {metric} {reached:.4g}, goal {low or high}" + ", MISSED" * (not is_met)
            print(line, flush=True)
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
