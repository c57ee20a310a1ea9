"""Whole commands with seeds in batches and with several searches, on scores that are known. See `Scripted`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import optuna
import pytest

import rlathlon as library
from rlathlon.common.errors import InputError
from rlathlon.tracking.mlflow.database import open_client
from rlathlon.tuning.conclusion.final_test import verdicts_of
from rlathlon.tuning.spaces.space import Space
from tests.helpers import draw_trial, plan_here, rlathlon, study_here
from tests.reports.test_report import page_text
from tests.tuning.test_studies import PAYS, STUDY, _user_code_beside_the_study  # noqa: F401

SCRIPTED = STUDY["algorithm"]
SHARED = {"tasks": PAYS, "steps": 8, "evaluation": {"every": 8, "episodes": 1}}


def moody(label, level):
    return {"id": SCRIPTED, "label": label, "params": {"temper": "moody", "level": level}}


def seeds_of(rows):
    return rows.groupby("algorithm")["seed"].agg(list).to_dict()


@pytest.mark.long
def test_only_undecided_comparisons_get_more_seeds_whatever_the_jobs_and_after_a_loss(store):
    entries = [moody("a", 50), moody("twin", 50.01), moody("weak", 10)]
    suite = SHARED | {"name": "s", "algorithms": entries, "seeds": {"batch": 6, "max": 14}, "report": False}
    rows = library.run(suite, store.path, jobs=2, progress=False)
    assert seeds_of(rows) == {"a": [*range(14)], "twin": [*range(14)], "weak": [*range(6)]}

    for folder in rows[rows["seed"].isin([3, 8, 13]) & (rows["algorithm"] == "a")]["dir"]:
        shutil.rmtree(folder)
    Path("s.json").write_text(json.dumps(suite))
    printed = rlathlon("run", "s.json", "--store", store.path, "--jobs", 1).stdout
    assert library.results("s", store.path)[["id", "score"]].equals(rows[["id", "score"]])
    assert [line.rsplit("  ", 1)[1] for line in printed.splitlines() if " to " in line and "(" in line] == [
        "undecided at 14 seeds",
        "better",
        "better",
    ]


@pytest.mark.long
def test_a_student_gets_its_teachers_seeds_after_the_teacher_has_stopped(store):
    student = {"id": SCRIPTED, "params": {"temper": "moody", "level": 50, "start_from": "weak"}}
    entries = [moody("weak", 10), student | {"label": "a"}, moody("twin", 50.01)]
    suite = SHARED | {"algorithms": entries, "seeds": {"batch": 6, "max": 8}, "report": False}
    rows = library.run(suite, store.path, progress=False)
    assert (set(rows["state"]), seeds_of(rows)["a"], seeds_of(rows)["weak"]) == ({"done"}, [*range(8)], [*range(8)])


CONTEST = SHARED | {
    "name": "s",
    "algorithms": [
        {"id": SCRIPTED, "label": "mine", "params": {"temper": "moody"}, "space": {"level": [20, 90]}},
        {"id": SCRIPTED, "label": "rival", "params": {"temper": "moody"}},
    ],
    "space": {"level": [30, 75]},
    "sampler": "grid",
    "seeds": 1,
    "test_seeds": {"batch": 6, "max": 12},
}


@pytest.mark.long
def test_several_algorithms_are_tuned_alike_and_meet_in_one_test(store):
    Path("s.json").write_text(json.dumps(CONTEST))
    printed = rlathlon("tune", "s.json", "--store", store.path).stdout
    folder = store.study_folder("s")
    result = json.loads((folder / "result.json").read_text())
    assert [search["best_params"]["level"] for search in result["searches"]] == [90, 75]
    assert [(each["first"], each["second"], each["outcome"]) for each in result["verdicts"]] == [
        ("mine tuned", "rival tuned", "better"),
        ("mine untuned", "mine tuned", "worse"),
        ("rival untuned", "rival tuned", "worse"),
    ]
    assert result["verdicts"][0]["effect"]["value"] == pytest.approx(15, abs=2)
    assert "mine tuned against rival tuned: better" in (folder / "methods.md").read_text()
    assert "Winner: trial 1, with level 90" in printed

    with pytest.raises(InputError, match="of several searches called 's' already"):
        library.tune(STUDY | {"trials": 1}, store.path, progress=False)

    tested = library.results("s-test", store.path)
    assert seeds_of(tested) == {f"{a} {b}": [*range(100, 106)] for a in ("mine", "rival") for b in ("tuned", "untuned")}
    best = plan_here(folder / "best.yaml", store=store).manifest
    assert {m.id for m in best.members if m.seed < 106} == set(tested[tested["algorithm"].str.endswith(" tuned")]["id"])
    assert "The total cost of each search" in page_text(report := store.report_folder("s-test"))
    assert (report / "figures/tuning.pdf").exists()
    client = open_client(store)
    found = client.search_runs([client.get_experiment_by_name("s-test").experiment_id], "tags.level = 'summary'")
    assert {run.data.tags["algorithm"] for run in found} == set(tested["algorithm"])


@pytest.mark.long
@pytest.mark.parametrize("per_task", [True, False])
def test_each_task_can_have_settings_of_its_own(store, per_task):
    tasks = [{"id": PAYS, "label": label, "options": {"rate": rate}} for label, rate in (("up", 2), ("down", -0.001))]
    entrants = [{"id": SCRIPTED, "label": "mine", "space": {"level": [20, 90]}}]
    study = CONTEST | {"tasks": tasks, "algorithms": entrants, "per_task": per_task, "test_seeds": 2}
    result = library.tune(study, store.path, progress=False)
    best = plan_here(result.files["best.yaml"], store=store)
    if per_task:
        assert [spec.setup.params["level"] for spec in best.specs.values()][::2] == [90, 20]
        assert [line.score.value for line in result.test if line.algorithm == "mine tuned"] == pytest.approx(
            [180, -0.02]
        )
    assert len(result.searches) == 1 + per_task
    assert len(result.trials_frame()) == 2 * len(result.searches)
    assert {row.state for row in store.rows(best.manifest)} == {"done"}


def test_the_mistakes_of_all_entries_come_together_at_their_places(store):
    entrants = [{"id": "ppo", "space": {"gama": [0.5, 0.6]}}, {"id": "a2c", "params": {"gamma": 9}}]
    with pytest.raises(InputError) as refusal:
        library.tune(
            {"tasks": "classic/CartPole", "steps": 64, "trials": 2, "algorithms": entrants}, store.path, progress=False
        )
    assert "algorithms.0.space.gama: " in str(refusal.value)
    assert "algorithms.1.params.gamma: " in str(refusal.value)
    assert not store.path.exists()


def test_the_gaussian_process_homes_in_and_keeps_away_from_what_fails():
    plan = study_here(
        STUDY
        | {"space": {"level": {"low": 0, "high": 100}}, "trials": 14, "sampler": {"name": "gp", "startup_trials": 6}}
    )
    study, drawn = optuna.create_study(direction="maximize"), []
    for number in range(14):
        study.add_trial(trial := draw_trial(plan, study))
        drawn.append(level := trial.params["level"])
        if level > 85:
            study.tell(number, state=optuna.trial.TrialState.PRUNED)
        else:
            study.tell(number, -((level - 37) ** 2))
    assert study.best_params["level"] == pytest.approx(37, abs=1)
    assert sum(level > 85 for level in drawn[6:]) <= 1


@pytest.mark.long
def test_a_study_with_the_gaussian_process_keeps_torch_out_of_the_command(store):
    # The task is built in, because the module of the tests' own tasks imports torch.
    study = {"algorithm": "a2c", "tasks": "classic/CartPole", "steps": 80, "trials": 4, "seeds": 1, "test_seeds": []}
    study |= {"space": {"gamma": {"low": 0.9, "high": 0.99}}, "sampler": {"name": "gp", "startup_trials": 2}}
    states = f"(trial.state for trial in rlathlon.tune({study!r}).trials)"
    code = f"import sys, rlathlon; print(*{states}, 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True).stdout
    assert printed.split() == ["complete"] * 4 + ["False"]


def test_algorithms_must_meet_a_task_on_equal_terms(store):
    entrants = [{"id": "ppo", "params": {"env_kwargs": {"g": 2}}}, "a2c"]
    with pytest.raises(InputError, match="with different options"):
        library.tune(
            {"tasks": "classic/Pendulum", "steps": 64, "trials": 2, "algorithms": entrants}, store.path, progress=False
        )


SUBCLASSES = """
from rlathlon.algorithms import DQN, PPO

class MyDQN(DQN):
    def __init__(self, *args, knob: float = 0.1, **kwargs):
        super().__init__(*args, **kwargs)

class MyPPO(PPO):
    def __init__(self, *args, knob: float = 0.1, **kwargs):
        super().__init__(*args, **kwargs)

class Bold(PPO):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **{"clip_range": 0.35, "n_epochs": 4} | kwargs)
"""


def search_of(name, **keys):
    Path("mine.py").write_text(SUBCLASSES)
    entry = {"id": name, "preset": False}
    return study_here({"name": "s", "algorithm": entry, "tasks": "classic/CartPole", "steps": 8192, "trials": 2} | keys)


@pytest.mark.parametrize(("base", "own"), [("dqn", "mine:MyDQN"), ("ppo", "mine:MyPPO")])
def test_a_subclass_gets_the_space_and_the_first_trial_of_its_base(base, own):
    theirs, mine = search_of(base), search_of(own)
    assert (mine.space, mine.first_points) == (theirs.space, theirs.first_points)
    assert len(mine.first_points) == len(mine.space.dimensions)


def test_the_first_trial_has_what_a_subclass_really_passes_to_its_base():
    first = search_of("mine:Bold").first_points
    assert (first["clip_range"], first["n_epochs"]) == (0.35, 4)


def test_an_extra_space_joins_the_built_in_one():
    extra = {"knob": [0.1, 1], "gamma": {"low": 0.5, "high": 0.6}}
    usual, wider = (search_of("mine:MyPPO", **keys).space.to_json() for keys in ({}, {"extra_space": extra}))
    assert (wider.keys() - usual.keys(), usual.keys() - wider.keys()) == ({"knob", "gamma"}, {"one_minus_gamma"})
    with pytest.raises(InputError, match=r"extra_space\.knob: needs"):
        search_of("mine:MyPPO", extra_space={"knob": 3})


def test_a_study_that_is_under_way_keeps_its_built_in_space():
    earlier, plan = search_of("dqn").space, search_of("mine:MyDQN")
    earlier = Space(earlier.dimensions[1:])
    plan.keep_space(stored := json.loads(json.dumps(earlier.to_json())))
    fixed = search_of("dqn", algorithm={"id": "dqn", "params": {"batch_size": 32}})
    fixed.keep_space(stored)
    assert (plan.space, "batch_size" in fixed.space.to_json()) == (earlier, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"compared_with": "pop"}, "'pop' is not the label of an entry"),
        ({"compared_with": "a2c"}, "'a2c' is not the label of an entry that is compared with all"),
        ({"compared_with": "ppo", "sweep": {"gamma": [0.9, 0.99]}}, "cannot be combined with `sweep`"),
    ],
)
def test_an_entry_is_compared_with_one_that_is_compared_with_all(change, message):
    with pytest.raises(InputError, match=message):
        plan_here({"tasks": "classic/CartPole", "algorithms": ["ppo", {"id": "a2c"} | change], "steps": 2048})


@pytest.mark.long
def test_a_studys_name_serves_everywhere_and_its_bundle_repeats_its_comparisons(store, tmp_path):
    code = Path("tests/user_code.py").read_text().replace("tests.user_code", "lab")
    Path("lab.py").write_text(code.replace('register("', 'register("Lab'))  # Gymnasium's registry outlives the test
    entries = [{"id": "lab:Scripted", "label": name, "params": {"temper": name}} for name in ("moody", "steady")]
    keys = {"name": "s", "algorithms": entries, "space": {"level": [20, 30]}, "trials": 2, "seeds": 1, "test_seeds": 3}
    keys |= {"tasks": "lab:LabPays-v0", "objective": "auc"}
    result = library.tune(SHARED | keys, store.path, jobs=1, progress=False)
    assert set(library.results("s", store.path)["suite"]) == {"s/moody", "s/steady", "s-test"}
    assert "drew at random until it had 10 trials" in Path(result.files["methods.md"]).read_text()
    rlathlon("report", "s", "--store", store.path, "--set", "algorithms={moody tuned: Ours, steady tuned: Theirs}")
    assert ("Ours" in (table := Path("report/tables/main.tex").read_text()), "tuned &" in table) == (True, False)

    library.bundle("s", "s.zip", store.path, allow=["root"])
    shutil.unpack_archive("s.zip", tmp_path / "unpacked")
    [suite] = (tmp_path / "unpacked").rglob("suite.yaml")
    library.run(suite, store.path, jobs=1, progress=False)
    assert (len(result.verdicts), verdicts_of(store, "s-test-again")) == (3, result.verdicts)
