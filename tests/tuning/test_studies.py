"""Whole studies of an algorithm whose scores are known in advance. See `Scripted`."""

import json
import math
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import optuna
import psutil
import pytest
from optuna.trial import TrialState
from scipy import stats

import rlathlon as library
from rlathlon.reports.statistics.summary import mean_estimate
from rlathlon.tracking.mlflow.database import open_client
from rlathlon.tracking.store import Store
from rlathlon.tuning.pruners.hyperband import Brackets
from rlathlon.tuning.scores import measured_scale
from tests.helpers import RLATHLON, advance_here, plan_here, rlathlon, wait_for

PAYS = "tests.user_code:Pays-v0"
STUDY = {
    "name": "s",
    "algorithm": "tests.user_code:Scripted",
    "tasks": PAYS,
    "steps": 32,
    "test_seeds": [],
    "evaluation": {"every": 8, "episodes": 1},
}


@pytest.fixture(autouse=True)
def _user_code_beside_the_study(tmp_path):
    (tmp_path / "tests").symlink_to(Path(__file__).parents[1])


def study_file(**keys):
    Path("s.json").write_text(json.dumps(STUDY | keys))
    return "s.json"


def trials_in(store):
    return optuna.load_study(study_name="s", storage=f"sqlite:///{store.path}/optuna.db").trials


@pytest.mark.long
def test_steady_beats_lucky_and_errors_and_nan_are_told_apart(store):
    space = {"temper": ["gambler", "broken", "wild", "steady"], "level": [30, 60, 45]}
    file = study_file(space=space, sampler="grid", test_seeds=2)
    result = rlathlon("tune", file, "--store", store.path, "--jobs", 2, expect=1)
    trials = trials_in(store)
    assert trials[0].params == {"temper": "steady", "level": 60}
    outcomes = {trial.params["temper"]: (trial.state, trial.value) for trial in trials if trial.params["level"] == 60}
    assert outcomes == {
        "steady": (TrialState.COMPLETE, 60),
        "gambler": (TrialState.COMPLETE, pytest.approx(100 / 3)),
        "broken": (TrialState.FAIL, None),
        "wild": (TrialState.COMPLETE, -math.inf),
    }
    assert [trial.user_attrs["scores"] for trial in trials[:2]] == [[60, 60, 60], [100, 0, 0]]
    assert all("ValueError: on purpose" in trial.user_attrs["error"] for trial in trials if trial.state.name == "FAIL")
    assert "12 trials (6 complete, 3 failed, 3 diverged)" in result.stdout
    assert "On 2 test seeds it scores 60.0 (60.0 to 60.0)" in result.stdout
    assert "upper edge of level" in result.stdout

    [best] = store.path.glob("studies/*/best.yaml")
    assert set(plan_here(best).specs) == {row.id for row in store.rows_of("s-test") if row.algorithm == "tuned"}
    methods = best.with_name("methods.md").read_text()
    for fact in ("grid search", "12 trials", "level in {30, 60, 45}", "seeds 0, 1 and 2", "100 and 101", "optuna 5"):
        assert fact in methods

    def mirrored():
        client = open_client(store)
        runs = client.search_runs([client.get_experiment_by_name("s").experiment_id])
        [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
        children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
        [first] = [run for run in children if run.info.run_name == "WINNER: trial 0"]
        return (
            (parent.info.status, parent.data.metrics["test/tuned"], parent.data.metrics["tuning_score"]),
            {artifact.path for artifact in client.list_artifacts(parent.info.run_id)},
            Counter(run.info.status for run in children),
            (first.data.params, first.data.metrics["objective"]),
            sorted(
                run.data.tags["seed"] for run in runs if run.data.tags.get("mlflow.parentRunId") == first.info.run_id
            ),
        )

    expected = (
        ("FINISHED", 60, 60),
        {"best.yaml", "methods.md", "result.json", "history.png", "importance.png", "slices.png"},
        {"FINISHED": 9, "FAILED": 3},
        ({"temper": "steady", "level": "60"}, 60),
        ["0", "1", "2"],
    )
    assert mirrored() == expected
    (store.path / "mlflow.db").unlink()
    rlathlon("sync", "--store", store.path)
    store.path = store.path.rename(store.path.with_name("moved"))  # this process still has the deleted file open
    assert mirrored() == expected


@pytest.mark.long
def test_a_killed_study_goes_on_and_equals_an_unbroken_one(store):
    keys = {"space": {"level": {"low": 0, "high": 100}}, "seeds": 2, "trials": 9, "checkpoint": {"every": 4}}
    keys |= {"sampler": {"name": "tpe", "startup_trials": 3}, "pruner": {"name": "median", "startup_trials": 2}}
    file, unbroken = study_file(**keys), Store("unbroken")
    library.tune(file, unbroken.path, jobs=1, progress=False)
    expected = trials_in(unbroken)
    victim = next(trial for trial in expected[3:] if trial.state is TrialState.COMPLETE)
    (hold := Path(f"hold {victim.user_attrs['settings']['level']!r}")).touch()

    process = psutil.Popen([*RLATHLON, "tune", file, "--store", store.path, "--jobs", "1"], stderr=subprocess.DEVNULL)
    wait_for(Path("holding").exists)
    for each in (*process.children(recursive=True), process)[::-1]:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()
    hold.unlink()
    assert [trial.state for trial in trials_in(store)[victim.number :]] == [TrialState.RUNNING]
    assert f"trial {victim.number} goes on" in rlathlon("tune", file, "--store", store.path, "--jobs", 1).stderr

    def essence(trials):
        return [(trial.params, trial.state, trial.value, trial.intermediate_values) for trial in trials]

    assert essence(trials_in(store)) == essence(expected)
    held = store.run(victim.user_attrs["runs"][0]["id"]).status()
    assert [resume["step"] for resume in held.resumes] == [8, 16, 20, 24]

    pruned = next(trial for trial in expected if trial.state is TrialState.PRUNED)
    level = pruned.user_attrs["settings"]["level"]
    assert pruned.intermediate_values == {1: pytest.approx(level / 4)}
    rows = [row for row in store.rows_of("s") if row.algorithm == f"trial {pruned.number}"]
    assert [(row.state, row.steps) for row in rows] == [("pruned", 8)] * 2
    suite = {"tasks": PAYS, "algorithms": {"id": STUDY["algorithm"], "params": {"level": level}}, "steps": 32}
    events = advance_here(plan_here(suite).specs[rows[0].id], store)
    assert ("resumed at step 8" in events[0].message, events[-1].score) == (True, pytest.approx(level))


@pytest.mark.long
def test_two_commands_with_two_workers_make_exactly_the_trials_asked_for(store):
    file = study_file(space={"level": {"low": 0, "high": 100}}, seeds=1, trials=7, sampler="random", pruner="hyperband")
    command = [*RLATHLON, "tune", file, "--store", store.path, "--jobs", "2", "--json"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(2)]
    one, other = (json.loads(process.communicate(timeout=600)[0]) for process in processes)
    first = trials_in(store)
    assert (one == other, len(first), len({trial.params["level"] for trial in first})) == (True, 7, 7)
    assert {trial.state for trial in first} == {TrialState.COMPLETE, TrialState.PRUNED}

    extended = library.tune(file, store.path, jobs=2, overrides={"trials": 10}, progress=False)
    assert (len(extended.trials_frame()), trials_in(store)[:7]) == (10, first)
    changes = ["--set", "steps=64", "--set", "space.level.high=50", "--set", "tasks.0.options.rate=2"]
    refusal = rlathlon("tune", file, "--store", store.path, *changes, expect=2).stderr
    for difference in ("was 32, and is now 64", "space.level.high: was 100, and is now 50", "rate: was absent"):
        assert difference in refusal
    spelt_out = library.tune(file, store.path, overrides={"trials": 10, "algorithm.params.n_envs": 1}, progress=False)
    assert (len(trials_in(store)), spelt_out.trials) == (10, extended.trials)


@pytest.mark.long
def test_wilcoxon_over_two_tasks_that_count_alike_by_area(store):
    tasks = [{"id": PAYS, "label": "cheap"}, {"id": PAYS, "label": "dear", "options": {"rate": 1000}}]
    algorithm = {"id": "tests.user_code:Scripted", "params": {"n_steps": 12}}  # its last rollout is cut
    keys = {
        "tasks": tasks,
        "algorithm": algorithm,
        "space": {"level": [60, 10, 90]},
        "test_seeds": 2,
        "objective": "auc",
    }
    # A run that the first trial would share, with a curve too coarse for it.
    suite = {"tasks": PAYS, "algorithms": {"id": algorithm["id"], "params": {"n_steps": 12, "level": 60}}, "steps": 32}
    [coarse] = plan_here(suite | {"evaluation": {"every": 32}}).specs.values()
    advance_here(coarse, store)
    result = library.tune(STUDY | keys | {"sampler": "grid", "pruner": "wilcoxon"}, store.path, jobs=1, progress=False)
    assert [(trial.state, len(trial.stage_scores)) for trial in result.trials] == [
        ("complete", 6),
        ("pruned", 4),
        ("complete", 6),
    ]
    assert result.trials[0].stage_scores == pytest.approx([result.trials[0].score] * 6)
    assert [row.id == coarse.id for row in store.rows_of("s") if row.setup == coarse.setup_digest] == [False] * 3
    assert Counter(row.state for row in store.rows_of("s")) == {"done": 16, "pruned": 2}
    assert [
        (line.task, line.algorithm, line.score.value, line.lead and line.lead.value) for line in result.test[2:]
    ] == [
        ("cheap", "tuned", 45, None),
        ("cheap", "defaults", 30, 15),
        ("dear", "tuned", 45_000, None),
        ("dear", "defaults", 30_000, 15_000),
    ]
    assert (result.test_score.value, result.best_params) == (
        pytest.approx(result.tuning_score),
        {"n_steps": 12, "level": 90},
    )
    assert {row.steps for row in store.rows_of("s-test")} == {32}


@pytest.mark.long
def test_cost_gives_a_front_and_a_time_limit_ends_the_search(store):
    keys = {"space": {"level": {"low": 0, "high": 100}}, "seeds": 1, "objective": ["cpu_seconds", "final"]}
    result = library.tune(STUDY | keys | {"time_limit": "3s"}, store.path, jobs=1, progress=False)
    points = [(trial.cpu_seconds, trial.score) for trial in result.trials]
    unbeaten = [n for n, (cost, score) in enumerate(points) if not any(c < cost and s > score for c, s in points)]
    assert list(result.front) == sorted(unbeaten, key=points.__getitem__)
    assert (result.front[-1], Path(result.files["front.png"]).read_bytes()[1:4]) == (result.best_trial, b"PNG")
    assert library.tune(STUDY | keys | {"time_limit": "3s"}, store.path, progress=False).trials == result.trials
    with pytest.raises(library.InputError, match="has a study called 's'"):
        store.require_free_name("s", "suite")


def test_hyperband_prunes_as_optunas_successive_halving_does_within_each_bracket():
    pruner = Brackets(2)
    ours = optuna.create_study(direction="maximize", pruner=pruner)
    halving = [optuna.pruners.SuccessiveHalvingPruner(1, 3, bracket) for bracket in range(3)]
    theirs = [optuna.create_study(direction="maximize", pruner=each) for each in halving]
    for number in range(17 * 4):
        pair = ours.ask(), theirs[pruner.bracket(number)].ask()
        for rung in (1, 2):
            pair[0].report(value := math.sin(number * 7 + rung), rung)
            pair[1].report(value, 3 ** (rung - 1))
            pruned = pair[1].should_prune()
            assert pair[0].should_prune() == pruned
            if pruned:
                break
    assert [len(study.trials) for study in theirs] == [36, 20, 12]  # Li et al.'s 9, 5 and 3 for R = 9


def test_the_interval_is_scipys_and_a_scale_never_divides_by_noise():
    found, scores = mean_estimate([1.0, 4.0, 9.5]), [1.0, 4.0, 9.5]
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_1samp(scores, 0).confidence_interval()))
    assert [measured_scale([-2, 2], preset)(4) for preset in ([8], [0.001], [])] == [0.5, 2, 2]
