"""Rungs lie where they were asked for, and CMA-ES learns from the trials that are pruned."""

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState

import rlathlon
from rlathlon.tracking.store import Store
from rlathlon.tuning.pruners import Pruner
from rlathlon.tuning.pruners.median import Median
from rlathlon.tuning.strategies import Strategy, one_of_the
from tests.helpers import draw_trial, study_here

STUDY = {"tasks": "tests.user_code:Pays-v0", "algorithm": "tests.user_code:Scripted", "seeds": 1, "test_seeds": []}
STUDY |= {"steps": "100k", "trials": 3, "space": {"level": {"low": 0, "high": 100}}}


@pytest.mark.parametrize(
    ("pruner", "steps"),
    [
        ({"name": "hyperband", "rungs": 4}, [1235, 3704, 11111, 30000]),
        ({"name": "hyperband"}, [10000, 30000]),
        ({"name": "median"}, [20000, 50000, 80000]),
    ],
)
def test_the_steps_of_the_rungs(pruner, steps):
    assert list(study_here(STUDY | {"pruner": pruner}).rungs.values()) == [steps]


def test_too_many_rungs_are_refused():
    with pytest.raises(rlathlon.InputError, match=r"pruner\.rungs: are so many"):
        study_here(STUDY | {"pruner": {"name": "hyperband", "rungs": 20}})


@pytest.mark.long
def test_each_rung_is_judged_on_an_evaluation_of_its_own():
    study = STUDY | {"steps": 3240, "trials": 1, "pruner": {"name": "hyperband", "rungs": 4}}
    [trial] = rlathlon.tune(study, jobs=1).trials
    assert np.array(trial.stage_scores) / trial.score == pytest.approx([1 / 81, 1 / 27, 1 / 9, 0.3, 1], rel=1e-4)
    assert {40, 120, 360} < set(rlathlon.curves(store=Store().path)["step"])


def test_cma_es_adapts_when_most_trials_are_pruned():
    space = {"level": {"low": 0, "high": 100}, "gamma": {"low": 0, "high": 1}}
    plan = study_here(STUDY | {"space": space, "sampler": "cmaes", "pruner": "median"})
    study, errors = optuna.create_study(direction="maximize"), []
    for number in range(100):
        study.add_trial(trial := draw_trial(plan, study))
        errors.append(error := abs(trial.params["level"] / 100 - 0.85) + abs(trial.params["gamma"] - 0.2))
        if number % 10:
            study._storage.set_trial_intermediate_value(number, 1, -error)
        study.tell(number, None if number % 10 else -error, TrialState.PRUNED if number % 10 else None)
    assert np.mean(errors[-20:]) < np.mean(errors[:20]) / 3


def names_of(key):
    """As the schema has them, so that a new one is tested too."""
    choices = rlathlon.schema("study")["properties"][key]["anyOf"]
    return next(choice["enum"] for choice in choices if "enum" in choice)


@pytest.mark.parametrize("name", [name for name in names_of("pruner") if name != "none"])
def test_every_pruner_stops_a_hopeless_trial_and_keeps_the_best(name):
    plan = study_here(STUDY | {"seeds": 8, "pruner": name})
    pruner = plan.settings.pruner
    decisions = range(1, len(pruner.stages(8, plan.rungs)))

    def is_stopped(score):
        study = optuna.create_study(direction="maximize", pruner=pruner.for_optuna())
        for level in range(18):
            curve = dict.fromkeys([*decisions, len(decisions) + 1], level)
            study.add_trial(optuna.create_trial(value=level, intermediate_values=curve))
        trial = study.ask()
        for number in decisions:
            trial.report(score - number / 100, number)
            if trial.should_prune():
                return True
        return False

    assert (is_stopped(-100), is_stopped(100)) == (True, False)
    assert pruner.sentence("at the rungs").endswith(".")


@pytest.mark.parametrize("value", [0, 1, "often", None, True, float("nan")])
def test_a_p_threshold_is_a_probability(value):
    with pytest.raises(rlathlon.InputError, match=r"pruner\.p_threshold: .* between 0 and 1"):
        study_here(STUDY | {"pruner": {"name": "wilcoxon", "p_threshold": value}})


@pytest.mark.parametrize("shares", [[50], [1.0], [0.5, 0.25]])
def test_a_pruner_with_impossible_rungs_is_named(shares, monkeypatch):
    monkeypatch.setattr(Median, "rung_shares", lambda _: shares)
    with pytest.raises(ValueError, match=r"Median\.rung_shares"):
        study_here(STUDY | {"pruner": "median"})


def test_two_pruners_cannot_have_one_name():
    class Kind(Strategy):
        __module__ = Pruner.__module__

    twins = [type("Twin", (Kind,), {"__annotations__": {"name": str}, "name": "same"}) for _ in range(2)]
    with pytest.raises(TypeError, match=f"both have the name '{twins[0]().name}'"):
        one_of_the(Kind, "same")
