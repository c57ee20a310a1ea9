"""Teachers, coaches, curricula, starts and data, as a suite sets them up."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest

import rlathlon
from rlathlon.execution.calls import WorkerCalls
from rlathlon.suites.files.loading import load_suite
from rlathlon.suites.planning.plan import make_plan
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.tracking.store import Store
from rlathlon.training.guidance.other_runs import FinishedRun
from rlathlon.training.persistence.saved_models import load_normalizer
from tests.helpers import advance_here, assert_same_run, flat_weights, kill_at, one_spec, saved_weights
from tests.helpers import rlathlon as command

SMALL = {
    "policy_kwargs": {"net_arch": [16]},
    "batch_size": 16,
    "train_freq": 8,
    "learning_starts": 50,
    "buffer_size": 400,
}
CART = {"id": "classic/CartPole", "options": {"max_episode_steps": 20}}


def entry(label, algorithm="dqn", **params):
    return {"id": algorithm, "label": label, "preset": False, "params": SMALL | params}


def plan(*algorithms, tasks=(CART,), store=None, **keys):
    suite = {"name": "s", "tasks": list(tasks), "algorithms": list(algorithms), "steps": 512}
    return make_plan(load_suite(suite | {"evaluation": {"every": 256, "episodes": 2}} | keys), WorkerCalls(), store)


def specs(*algorithms, **keys):
    made = plan(*algorithms, **keys)
    return [made.specs[member.id] for member in made.manifest.members]


def finish(store, *runs):
    events = [advance_here(spec, store) for spec in runs]
    assert [each[-1].message for each in events if each[-1].kind != "done"] == []
    return [event.message for event in events[-1] if event.kind == "note"]


def logged(folder, key):
    return {record.step: record.metrics[key] for record in folder.journal.records() if key in record.metrics}


@pytest.mark.parametrize(
    "params",
    [
        {"advising": {"teacher": "expert", "ask": "disagreement", "check": "rnd", "budget": 170}, "normalize": True},
        {
            "coach": {"expert": "expert", "episodes": 6, "updates": 5, "good_score": 12},
            "shaping": {"terminal_penalty": 2},
        },
        {"data": {"source": "expert", "episodes": 5, "noise": 0.3}, "start_from": "expert", "normalize": True},
        {"data": {"source": "expert", "replay": True, "offline": True}, "prioritized_replay": True},
        {
            "curriculum": {
                "phases": [
                    {"options": {"max_episode_steps": 5}, "score": 5},
                    {"options": {"max_episode_steps": 9}, "steps": 300},
                ],
                "reset_replay": True,
                "reset_exploration": True,
            },
            "n_envs": 2,
        },
    ],
    ids=lambda params: next(iter(params)),
)
def test_each_kind_resumes_exactly(params, store, tmp_path):
    expert, spec = specs(entry("expert", normalize=True), entry("student", **params), checkpoint={"every": 320})
    finish(unbroken := Store(tmp_path / "unbroken"), expert, spec)
    shutil.copytree(unbroken.run(expert.id).path, store.run(expert.id).path)
    assert advance_here(spec, store, until=100)[-1].kind == "paused"
    kill_at(440, spec, store)
    finish(store, spec)
    assert [resume["exact"] for resume in store.run(spec.id).status().resumes] == [True, True]
    assert_same_run(store.run(spec.id), unbroken.run(spec.id), spec)


def test_an_id_covers_what_a_name_stands_for_and_not_the_name():
    def student(label="expert", gamma=0.9, source=None):
        return specs(entry("student", start_from=source or label), entry(label, gamma=gamma), seeds=2)

    first, second, expert, other_expert = student()
    assert (first.needs, second.needs) == ((expert.id,), (other_expert.id,))
    assert first.id == student("renamed")[0].id != student(gamma=0.8)[0].id
    fixed = student(source={"algorithm": "expert", "seed": 1})
    assert (fixed[0].needs, fixed[0].id != first.id) == ((other_expert.id,), True)


def test_a_coach_changes_a_run_only_where_some_episodes_do_better_than_usual(store):
    coach = {"expert": "expert", "episodes": 20, "updates": 5}
    lava = {"id": "grid/LavaWorld", "options": {"map": ["GGGGG", "G...G", "G.S.G", "G...G", "GGGGG"]}}
    for task, adds_nothing in ((CART, True), (lava, False)):
        expert, coached = specs(entry("expert"), entry("coached", coach=coach), tasks=[task])
        notes = finish(store, expert, coached)
        is_same = np.array_equal(*(flat_weights(store.run(spec.id).final.model) for spec in (expert, coached)))
        assert (is_same, any("ADDS NOTHING" in note for note in notes)) == (adds_nothing, adds_nothing)


def test_an_actor_that_is_held_to_data_standardises_its_observations_unless_told_not_to():
    data, swing = {"source": "expert", "offline": True}, {"id": "classic/Pendulum"}
    _, usual, spelt_out, raw, free = specs(
        entry("expert", "td3"),
        entry("usual", "td3", data=data),
        entry("spelt-out", "td3", data=data | {"constraint": "usual"}, normalize={"norm_reward": False}),
        entry("raw", "td3", data=data, normalize=False),
        entry("free", "td3", data=data | {"constraint": "none"}),
        tasks=[swing],
    )
    assert (usual.id == spelt_out.id, len({usual.id, raw.id, free.id})) == (True, 3)
    assert [bool(spec.setup.params.get("normalize")) for spec in (usual, raw, free)] == [True, False, False]


def test_a_start_has_the_other_runs_weights_and_statistics(store):
    tasks = [{"id": "classic/Pendulum", "label": "moon", "options": {"g": 2}}, "classic/Pendulum"]
    frozen = {"learning_starts": 10**6, "normalize": True, "start_from": {"algorithm": "first", "task": "moon"}}
    source, *_, spec = specs(entry("first", "sac", normalize=True), entry("second", "sac", **frozen), tasks=tasks)
    finish(store, source, spec)
    files = [store.run(each.id).final for each in (source, spec)]
    assert saved_weights(files[0].model) == saved_weights(files[1].model)
    assert [round(load_normalizer(each.normalizer).obs_rms.count) for each in files] == [513, 1026]


def test_a_curriculum_moves_on_by_score_and_by_steps_and_is_scored_on_the_task(store):
    phases = [
        {"options": {"max_episode_steps": 3}, "score": 3, "episodes": 20},
        {"options": {"max_episode_steps": 5}, "steps": 200},
    ]
    curriculum = {"phases": phases, "reset_replay": True, "reset_exploration": True}
    [spec] = specs(entry("a", curriculum=curriculum, exploration_fraction=0.2), checkpoint={"keep": True})
    finish(store, spec)
    folder = store.run(spec.id)
    phase, epsilon = logged(folder, "curriculum/phase"), logged(folder, "rollout/exploration_rate")
    assert [min(step for step in phase if phase[step] == number) for number in (1, 2)] == [80, 288]
    assert (epsilon[272], epsilon[288] > 0.9, epsilon[512]) == (0.05, True, 0.05)
    assert (len(FinishedRun(folder).replay().rewards), min(logged(folder, "eval/episode_length").values()) > 5) == (
        512 - 280,
        True,
    )


def test_a_curriculum_keeps_a_games_masks(store):
    curriculum = [{"options": {"opponent": "scripted"}, "steps": 100}]
    [spec] = specs(entry("a", curriculum=curriculum), tasks=["board/TicTacToe"])
    finish(store, spec)
    folder = store.run(spec.id)
    assert (set(logged(folder, "rollout/info/illegal").values()), logged(folder, "curriculum/phase")[512]) == ({0}, 1)


def test_advice_on_a_grid_is_logged_and_mapped(store):
    [spec] = specs(
        entry("a", advising={"teacher": "planner", "ask": "advice_novelty", "budget": 99}), tasks=["grid/LavaWorld"]
    )
    finish(store, spec)
    folder = store.run(spec.id)
    periods = json.loads(folder.heat_maps[1].read_text())["periods"]
    assert [sum(sum(period[kind]) for period in periods) for kind in ("visits", "advice")] == [512, 99]
    assert ([len(period["uncertainty"]) for period in periods], folder.heat_maps[0].read_bytes()[1:4]) == (
        [0, 0, 66, 66, 66],
        b"PNG",
    )
    assert (logged(folder, "advice/used")[512], min(logged(folder, "train/td_error").values()) > 0) == (99, True)


def test_the_area_under_the_evaluation_curve(store):
    finish(store, spec := one_spec(evaluation={"every": 128, "episodes": 2}))
    scores, areas = (logged(store.run(spec.id), f"eval/{key}") for key in ("score", "auc"))
    assert areas[512] == pytest.approx(np.trapezoid(list(scores.values()), list(scores)) / 512)
    assert len(set(scores.values())) > 1


@pytest.mark.parametrize(
    ("task", "algorithm", "params"),
    [
        ("classic/Pendulum", "td3", {"n_envs": 2, "buffer_size": 100}),
        (
            {"id": "ple/Catcher", "options": {"observation": "pixels", "frame_size": 36}},
            "dqn",
            {"buffer_size": 100, "learning_starts": 999},
        ),
    ],
)
def test_a_runs_replay_comes_out_in_order(task, algorithm, params, store):
    source, spec = specs(
        entry("a", algorithm, **params),
        entry("b", algorithm, data={"source": "a", "replay": True}, learning_starts=999),
        tasks=[task],
        steps=160,
    )
    assert "with 100 recorded steps" in finish(store, source, spec)[0]
    data = FinishedRun(store.run(source.id)).replay()
    goes_on = ~(data.terminations | data.truncations)[:-1]
    np.testing.assert_array_equal(data.next_observations[:-1][goes_on], data.observations[1:][goes_on])
    assert (goes_on.sum() >= 98, abs(data.actions).max() > 1.5) == (True, True)


def test_record_then_train_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    store = Store("runs").create()
    finish(store, source := specs(entry("expert"))[0])
    arguments = ["record", source.id[:6], "--out", "minari/me/cart-v0", "--episodes", 12, "--noise", 1, "--json"]
    written = json.loads(command(*arguments).stdout)
    dataset, env = minari.load_dataset("me/cart-v0"), gym.make("CartPole-v1")
    assert (dataset.total_episodes, dataset.total_steps, dataset.action_space) == (
        12,
        written["steps"],
        env.action_space,
    )
    ends = {(len(each) == 20, each.terminations[-1], each.truncations[-1]) for each in dataset}
    assert {(True, False, True), (False, True, False)} <= ends
    episode = dataset[0]
    env.reset()
    env.unwrapped.state = episode.observations[0].astype(float)
    np.testing.assert_allclose([env.step(action)[0] for action in episode.actions], episode.observations[1:], atol=1e-4)
    with pytest.raises(rlathlon.InputError, match="exists already"):
        rlathlon.record(source.id, "minari/me/cart-v0")

    shutil.copytree("minari/me/cart-v0", "copy")
    spec, moved = specs(entry("a", data="me/cart-v0"), entry("b", data={"source": "copy/data"}))
    assert (spec.id, f"with {written['steps']} recorded steps" in finish(store, spec)[0]) == (moved.id, True)
    with pytest.raises(
        rlathlon.InputError, match=r"data\.source: the dataset .*copy has observations of \(4,\), and this entry \(6,\)"
    ):
        specs(entry("a", data="copy"), tasks=["classic/Acrobot"])
    with pytest.raises(rlathlon.InputError, match="Raise buffer_size"):
        specs(entry("a", data="copy", buffer_size=20))
    by_id, by_path = specs(
        *(
            entry(str(at), advising={"teacher": name})
            for at, name in enumerate([source.id[:5], f"runs/runs/{source.id}"])
        ),
        store=store,
    )
    assert (by_id.id, RunFolder(Path(*by_id.sources.values())).final.model.exists()) == (by_path.id, True)


@pytest.mark.long
def test_a_suite_runs_what_is_needed_first_and_a_study_tunes_advice():
    student = entry("student", advising={"teacher": "expert", "budget": 50})
    suite = {"name": "s", "tasks": [CART], "algorithms": [student, entry("expert")], "steps": 128, "report": False}
    runs = rlathlon.run(suite, "runs", jobs=1, progress=False)
    assert runs[["algorithm", "state"]].to_numpy().tolist() == [["student", "done"], ["expert", "done"]]
    algorithm = {"id": "dqn", "preset": False, "params": SMALL | {"advising": {"teacher": runs["id"][1]}}}
    study = {"name": "t", "tasks": [CART], "algorithm": algorithm, "steps": 128, "trials": 2, "seeds": 1}
    rlathlon.tune(
        study | {"space": {"advising.budget": {"low": 10, "high": 90}}, "test_seeds": []},
        "runs",
        jobs=1,
        progress=False,
    )
    folders = [RunFolder(Path(path)) for path in rlathlon.results("t", "runs")["dir"]]
    budgets = [json.loads(folder.spec.read_text())["params"]["advising"]["budget"] for folder in folders]
    assert [logged(folder, "advice/used")[128] for folder in folders] == budgets


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"start_from": "exprt"}, "start_from: 'exprt' is no entry.*Did you mean 'expert'"),
        ({"start_from": "student"}, "wait for itself"),
        ({"start_from": 1234}, "put it in quotes"),
        ({"start_from": {"algorithm": "expert", "seed": 7}}, "has no seed 7"),
        ({"start_from": "expert", "dueling": True}, "has other networks"),
        ({"start_from": "expert", "normalize": True}, "has other networks"),
        (
            {"advising": {"teacher": "expert"}, "frame_stack": 2},
            r"advising\.teacher: 'expert' has observations of \(4,\)",
        ),
        ({"advising": "planner"}, "has no planner"),
        ({"advising": {"budget": 5}}, r"advising\.teacher: is missing"),
        ({"advising": {"teacher": "expert", "ask": "novelty"}}, r"advising\.ask: there is no"),
        ({"advising": {"teacher": "expert", "budgit": 1}}, "Did you mean 'budget'"),
        ({"data": "expert", "shaping": {"scale": 2}}, "without the shaping"),
        ({"data": {"source": "expert", "offline": True}, "normalize": True}, "cannot scale rewards offline"),
        ({"data": {"source": "expert", "constraint": "none"}}, r"data\.constraint: .*offline learning only"),
        ({"data": {"source": "expert", "offline": True, "constraint": "clone"}}, "Choose from: usual, none, cloning"),
        ({"shaping": {"life_loss_penalty": 1}}, r"shaping\.life_loss_penalty: is for Atari"),
        ({"shaping": {"clip": [1, 0]}}, r"shaping\.clip"),
        ({"curriculum": [{"options": {}}]}, "a phase needs `steps`"),
        ({"curriculum": [{"options": {"gravity": 1}, "steps": 9}]}, r"options\.gravity: no such setting"),
    ],
    ids=lambda value: "" if isinstance(value, dict) else value,
)
def test_what_cannot_work_is_refused_in_the_plan(params, message):
    with pytest.raises(rlathlon.InputError, match=message):
        plan(entry("expert"), entry("student", **params))


def test_phases_that_fill_the_budget_are_pointed_out():
    assert "NEVER TRAIN ON ITS TASK" in plan(entry("a", curriculum=[{"steps": "1k"}])).notes[0]


def test_ars_searches_around_the_weights_that_it_starts_from(store):
    def ars(label, **params):
        return {"id": "sb3:ARS", "label": label, "preset": False, "params": {"n_delta": 2, "n_top": 2} | params}

    source, spec = specs(ars("first"), ars("second", start_from="first", learning_rate=1e-9))
    finish(store, source, spec)
    first, second = (flat_weights(store.run(each.id).final.model) for each in (source, spec))
    assert abs(first).max() > 0.01
    np.testing.assert_allclose(second, first, atol=1e-6)
