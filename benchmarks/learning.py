"""Whether the presets learn: `python -m benchmarks.learning [--store DIR]`. It goes on where it stopped."""

import argparse

import rlathlon
from benchmarks.baselines import baselines

# Task, algorithms, steps, and the median score to reach. The budgets are RL Zoo's.
GOALS = [
    ("classic/CartPole", ["ppo", "trpo"], "100k", 475),
    ("classic/CartPole", ["a2c"], "500k", 475),
    ("classic/CartPole", ["dqn"], "50k", 400),
    ("classic/Pendulum", ["sac", "td3", "ddpg"], "20k", -200),
    ("box2d/LunarLander", ["ppo"], "1M", 200),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store")
    parser.add_argument("--jobs", type=int)
    arguments, missed = parser.parse_args(), False
    for task, algorithms, steps, goal in GOALS:
        suite = {
            "name": f"learning {task} {steps}",
            "tasks": task,
            "algorithms": algorithms,
            "seeds": 5,
            "steps": steps,
        }
        runs = rlathlon.run(suite, arguments.store, jobs=arguments.jobs, progress=False)
        random, constant = baselines(task)
        for algorithm, scores in runs.groupby("algorithm", sort=False)["score"]:
            middle = scores.median(skipna=False)
            missed |= not middle >= goal
            seeds = ", ".join(f"{score:.0f}" for score in scores)
            beside = f"goal {goal}, random {random:.0f}, best constant action {constant:.0f}"
            print(f"{task} {algorithm} {steps}: median {middle:.0f} ({seeds}); {beside}", flush=True)
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
