"""Which sampler finds the best settings: `python -m benchmarks.samplers [TASK...] [--repeats N]`.

Each repeat searches PPO's built-in space with each sampler, on one tuning seed of its own. The winners after 16 and
after 48 trials are trained on test seeds. To save time, the runs are trained in this process, and nothing is stored.
"""

import argparse
import json
import math
import warnings
from collections import defaultdict
from contextlib import ExitStack, closing
from functools import cache
from statistics import fmean

import optuna
import torch
from stable_baselines3.common.callbacks import CallbackList

from rlathlon.common.errors import DivergedError
from rlathlon.common.seeding import Role
from rlathlon.execution.calls import WorkerCalls
from rlathlon.reports.statistics.summary import mean_estimate
from rlathlon.suites.files.values import SeedList
from rlathlon.training.budget import learn_to_budget
from rlathlon.training.build import build_trainee
from rlathlon.training.params.reading import resolve_settings
from rlathlon.training.scoring.evaluation import Evaluator
from rlathlon.tuning.files.loading import load_study
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.records import best_trial

STEPS = {"classic/CartPole": 2048, "classic/Pendulum": 32_768}  # too few for the presets
SAMPLERS, BUDGETS, TEST_SEEDS, EPISODES = ("random", "tpe", "gp"), (16, 48), 5, 10


@cache
def plan_for(task: str, sampler: str = "random") -> StudyPlan:
    study = {"algorithm": "ppo", "tasks": task, "steps": STEPS[task], "trials": BUDGETS[-1], "sampler": sampler}
    return StudyPlan(load_study(study), WorkerCalls())


@cache
def score(task: str, values: str, seed: int) -> float:
    """`values` is JSON. A run that diverges scores minus infinity."""
    plan = plan_for(task)
    [spec] = plan.runs({"trial": plan.entry(json.loads(values))}, seeds=SeedList([seed])).specs.values()
    settings = resolve_settings(spec.setup.algorithm, spec.setup.params)
    with ExitStack() as cleanup:
        model = build_trainee(spec.task, settings, seed, cleanup).model
        try:
            learn_to_budget(model, spec, [CallbackList([])], resumed=False)
        except DivergedError:
            return -math.inf
        with closing(Evaluator(spec.task.make, model.get_vec_normalize_env(), settings.wrapping)) as evaluator:
            return evaluator.evaluate(model, seed, Role.FINAL_EVALUATION, EPISODES, True, lambda: None).score


def test_scores(task: str, sampler: str, repeat: int) -> list[float]:
    """For each of BUDGETS."""
    plan, study, scores = plan_for(task, sampler), optuna.create_study(direction="maximize"), []
    drawing, reference = (
        plan.settings.sampler.model_copy(update={"seed": repeat}),
        plan.one_run_per_task()[task].task.reference(),
    )
    assert reference is not None
    for number in range(BUDGETS[-1]):
        study.add_trial(trial := drawing.draw(study, plan.space, plan.first_points, plan.worker))
        study.tell(number, score(task, json.dumps(plan.space.values(trial.params)), repeat))
        if number + 1 in BUDGETS and (best := best_trial(study.trials)):
            winner, seeds = (
                json.dumps(plan.space.values(best.params)),
                range(1000 + TEST_SEEDS * repeat, 1000 + TEST_SEEDS * (repeat + 1)),
            )
            tested = (score(task, winner, seed) for seed in seeds)
            scores.append(fmean(each if math.isfinite(each) else reference.random or 0 for each in tested))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"of {', '.join(STEPS)}; default: all")
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "You have specified a mini-batch")
    torch.set_num_threads(1)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for task in arguments.tasks or STEPS:
        found = defaultdict[tuple[str, int], list[float]](list)
        for repeat in range(arguments.repeats):
            for sampler in SAMPLERS:
                for budget, tested in zip(BUDGETS, test_scores(task, sampler, repeat), strict=True):
                    found[sampler, budget].append(tested)
            print(f"{task}, repeat {repeat}: {[round(scores[-1]) for scores in found.values()]}", flush=True)
        for (sampler, budget), scores in found.items():
            lead = mean_estimate([own - other for own, other in zip(scores, found["random", budget], strict=True)])
            print(f"{task}, {sampler}, {budget} trials: {mean_estimate(scores)}; over random {lead}", flush=True)


if __name__ == "__main__":
    main()
