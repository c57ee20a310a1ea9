"""Runs on tasks with a source domain, and scores on variants and grids."""

import math
from contextlib import ExitStack
from statistics import fmean

import pandas as pd
import pytest

import rlathlon
from rlathlon.common.files import read_json
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.training.build import build_trainee
from rlathlon.training.params.reading import algorithm_class, resolve_settings
from tests.helpers import QUICK_PPO, advance_here, one_spec, plan_here

HOPPER = {"id": "transfer/Hopper", "options": {"max_episode_steps": 30}}
REPLAY = {"learning_starts": 40, "gradient_steps": 2, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}}


def scored(spec, store):
    assert advance_here(spec, store.create())[-1].message == ""
    return read_json(store.run(spec.id).score(spec.evaluation.score_key))


def replay_score(spec, store, **options):
    """With no more of ours than the task and the seeds."""
    model = algorithm_class(spec.setup.algorithm).load(store.run(spec.id).final.model)
    env, returns = rlathlon.make(spec.task.id, **spec.task.options | options), []
    for index in range(spec.evaluation.final_episodes):
        (observation, _), total, ended = env.reset(seed=derive_seed(0, Role.FINAL_EVALUATION, index)), 0, False
        while not ended:
            observation, reward, *endings, _ = env.step(model.predict(observation, deterministic=True)[0])
            total, ended = total + reward, any(endings)
        returns.append(total)
    return pytest.approx(fmean(returns), rel=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "params", "counts"),
    [
        ("sac", REPLAY, [64, 0, 48]),
        ("sac", REPLAY | {"train_on": "source"}, [0, 192, 48]),
        ("sb3:TD3", REPLAY | {"train_on": "both", "n_envs": 2}, [64, 192, 24]),
        ("ppo", {"n_steps": 32, "n_epochs": 1, "train_on": "both"}, [64, 192, 2]),
        ("sb3:PPO", {"n_steps": 32, "batch_size": 32, "n_epochs": 1, "train_on": "source"}, [0, 192, 2]),
        ("darc", REPLAY, [64, 192, 48]),
        ("ompo", REPLAY | {"source_unit": "step"}, [64, 192, 48]),
        ("ompo", REPLAY | {"train_on": "target"}, [64, 0, 48]),
    ],
)
def test_the_budget_counts_target_steps_and_the_score_is_the_targets(algorithm, params, counts, store):
    params = params | ({"source_ratio": 3} if counts[1] else {})
    spec = one_spec({"id": algorithm, "preset": False, "params": params}, HOPPER, steps=64)
    result, folder = scored(spec, store), store.run(spec.id)
    last = folder.journal.records("train")[-1]
    logged = [last.metrics[key] for key in ("domains/target_steps", "domains/source_steps", "train/n_updates")]
    assert (logged, last.step, folder.status().steps, 64 % spec.setup.model.rollout) == (counts, 64, 64, 0)
    assert result["score"] == replay_score(spec, store)
    assert result["metrics"]["source/score"] == replay_score(spec, store, domain="source")
    assert rlathlon.evaluate(spec.id, store=store.path)["metrics"] == result["metrics"]


@pytest.mark.parametrize(("train_on", "lengths"), [("target", [0.4]), ("source", [0.2] * 2), ("both", [0.4, 0.2, 0.2])])
def test_which_robots_are_trained_on_and_reported(train_on, lengths):
    params = {"train_on": train_on, "source_ratio": 2, "n_steps": 128, "n_epochs": 1}
    task = one_spec(task={"id": "transfer/Hopper", "options": {"wind": [1, 2]}}).task
    trainee = build_trainee(task, resolve_settings("ppo", params), 0, ExitStack())
    assert [env.unwrapped.model.geom("torso_geom").size[1] for env in trainee.venvs[0].envs] == lengths
    episodes = trainee.model.learn(128, trainee.callbacks).ep_info_buffer
    assert {"wind" in episode["info"] for episode in episodes} == {train_on != "source"}


def test_a_drifting_task_is_scored_where_training_has_got_to(store):
    task = {"id": "transfer/HopperDrift", "options": {"max_episode_steps": 8}}
    spec = one_spec(task=task, steps=128, evaluation={"every": 64, "episodes": 2})
    result = scored(spec, store)
    curve = [record.metrics["eval/info/torso_len"] for record in store.run(spec.id).journal.records("eval")]
    assert curve == pytest.approx([0.4 + 0.1 * math.sin(0.2 * k) for k in (1, 9, 17)])
    assert (result["options"]["episode"], result["score"]) == (17, replay_score(spec, store, episode=17))
    assert result["metrics"]["any_episode/score"] == replay_score(spec, store, episode=[1, 1000])
    assert rlathlon.evaluate(spec.id, store=store.path)["score"] == result["score"]
    assert rlathlon.evaluate(spec.id, store=store.path, options={"episode": 3})["options"]["episode"] == 3


def test_a_grid_scores_the_trained_model_again_and_reaches_the_report(store):
    suite = {
        "name": "s",
        "tasks": [HOPPER],
        "algorithms": QUICK_PPO,
        "steps": 64,
        "seeds": 2,
        "evaluation": {"episodes": 2},
    }
    plain = plan_here(suite)
    line = plan_here(
        suite | {"name": "line"}, {"evaluation.grid": [{"gravity": {"low": 5, "high": 15, "points": 3}}, {"wind": 4}]}
    )
    plane = plan_here(suite | {"name": "plane"}, {"tasks.0.grid": {"torso_len": [0.4, "0.2"], "wind": [0, 30]}})
    assert plain.specs.keys() == line.specs.keys() == plane.specs.keys()
    for plan in (plain, line, plane):
        results = [scored(spec, store) for spec in plan.specs.values()]
        store.save_manifest(plan.manifest)
    spec = next(iter(plane.specs.values()))
    assert store.run(spec.id).status().attempts == 1
    first = results[0]["grid"][0]
    assert (first["options"], first["score"]) == ({"torso_len": 0.4, "wind": 0}, results[0]["score"])
    assert results[0]["grid"][3]["score"] == replay_score(spec, store, torso_len=0.2, wind=30)

    for name, values in (("line", [5, 10, 15, 4]), ("plane", [0.4, 0.4, 0.2, 0.2])):
        out = rlathlon.report(name, name, store.path).parent
        assert (table := pd.read_csv(out / "tables/robustness.csv"))["value"].tolist() == values
        assert {path.stem for path in out.glob("figures/*.png")} >= {
            "gap-1-transfer-Hopper",
            "robustness-1-transfer-Hopper-1",
        }
    assert table["score"][3] == pytest.approx(fmean(result["grid"][3]["score"] for result in results))
    runs, [row] = rlathlon.results("plane", store.path), pd.read_csv(out / "tables/transfer.csv").itertuples()
    assert (row.gap, row.target_steps, row.source_steps) == (
        pytest.approx((runs.source_score - runs.score).mean()),
        64,
        0,
    )


@pytest.mark.parametrize(
    ("algorithm", "illegal"), [("ppo", False), ("ddpg", False), ("sb3:MaskablePPO", False), ("sb3:PPO", True)]
)
def test_a_board_game_is_scored_against_each_fixed_opponent(algorithm, illegal, store):
    params = {"learning_starts": 60} if algorithm == "ddpg" else {"n_steps": 64, "n_epochs": 1}
    entry = {
        "id": algorithm,
        "preset": False,
        "params": params | {"env_kwargs": {"opponent": "self", "snapshot_every": 32}},
    }
    evaluation = {"every": 128, "episodes": 2, "final_episodes": 30}
    plan = plan_here(
        {"name": "s", "tasks": "board/TicTacToe", "algorithms": entry, "steps": 128, "evaluation": evaluation}
    )
    [spec] = plan.specs.values()
    result = scored(spec, store)
    store.save_manifest(plan.manifest)
    [run], table = (
        rlathlon.results("s", store.path).itertuples(),
        rlathlon.report("s", "out", store.path).parent / "tables",
    )
    assert [run.win_rate, run.draw_rate, run.loss_rate] == [result["returns"].count(value) / 30 for value in (1, 0, -1)]
    outcomes = pd.read_csv(table / "outcomes.csv", index_col="opponent")
    assert outcomes["won"].to_dict() == pytest.approx({"random": 100 * run.win_rate, "scripted": 0})
    assert (outcomes["illegal"].any(), any("can act illegally" in note for note in plan.notes)) == (illegal, illegal)
    # A zip does not name its algorithm. One that learnt without masks must not be given them.
    alone = rlathlon.evaluate(store.run(spec.id).final.model, "board/TicTacToe", episodes=30, options=spec.task.options)
    assert alone["returns"] == result["returns"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algorithms": {"id": "sac", "params": {"train_on": "sim"}}}, "train_on: there is no 'sim'. Choose from"),
        ({"algorithms": {"id": "darc", "params": {"train_on": "target"}}}, "train_on: DARC needs both domains"),
        ({"algorithms": {"id": "ompo", "params": {"source_env": "Hopper-v5"}}}, "source_env: cannot be set here"),
        ({"algorithms": "darc", "tasks": "mujoco/Hopper"}, "DARC needs a source, and mujoco/Hopper has no source"),
        ({"algorithms": "sb3:MaskablePPO", "tasks": "CartPole-v1"}, "needs action masks"),
        ({"evaluation": {"grid": {"gravty": [1]}}}, "evaluation.grid.gravty: on transfer/Hopper: no such setting"),
        ({"evaluation": {"grid": {"gravity": [1, -1]}}}, "evaluation.grid.gravity: on transfer/Hopper: must be 0 or"),
        ({"evaluation": {"grid": {"gravity": [1, 1.0]}}}, "has a value twice"),
        ({"evaluation": {"grid": {"gravity": {"low": 1, "high": 2}}}}, "needs a list of single values"),
        ({"algorithms": {"id": "sb3:ARS", "params": {"train_on": "both"}}}, "train_on: ARS counts its steps"),
        (
            {"algorithms": {"id": "td3", "params": {"train_on": "both", "train_freq": [1, "episode"]}}},
            "must be in steps",
        ),
        (
            {"algorithms": {"id": "sac", "params": {"train_on": "both", "gradient_steps": -1}}},
            "gradient_steps: -1 would",
        ),
        ({"tasks": {"id": "board/TicTacToe", "grid": {"opponent": "scripted"}}}, "opponent: .* Vary scored_against"),
        ({"tasks": ["transfer/Hopper", {"id": "transfer/Hopper", "label": "b", "grid": {"wind": 1}}]}, "list of grids"),
        ({"evaluation": {"grid": [{"wind": 1}, {"wind": 2}]}}, "two grids of wind"),
        ({"evaluation": {"grid": dict.fromkeys("abc", 1)}}, "one or two options"),
        ({"tasks": {"id": "box2d/LunarLander", "grid": {"continuous": [True]}}}, "tasks.0.grid: .* no model fits"),
        (
            {
                "tasks": {"id": "board/TicTacToe", "options": {"opponent": "self"}},
                "algorithms": {"id": "ppo", "params": {"frame_stack": 2}},
            },
            "frame_stack: cannot be combined with self-play",
        ),
    ],
)
def test_what_cannot_run_is_refused_by_the_plan(changes, message):
    with pytest.raises(rlathlon.InputError, match=message):
        plan_here({"tasks": "transfer/Hopper", "algorithms": "ppo", "steps": 100} | changes)


def test_naming_the_usual_domain_makes_the_same_run():
    for algorithm, usual, other in (("sac", "target", "both"), ("ompo", "both", "target")):
        ids = [one_spec({"id": algorithm, "params": {"train_on": name}}, HOPPER).id for name in (None, usual, other)]
        assert ids[0] == ids[1] != ids[2]


def test_a_class_with_a_ratio_of_its_own_gets_that_one():
    entries = [{"id": "tests.user_code:Frugal", "params": {"source_ratio": ratio}} for ratio in (None, 3, 10)]
    specs = [one_spec(entry, HOPPER) for entry in entries]
    models = [
        build_trainee(spec.task, resolve_settings(spec.setup.algorithm, spec.setup.params), 0, ExitStack()).model
        for spec in specs
    ]
    assert ([model.source_ratio for model in models], specs[0].id == specs[1].id != specs[2].id) == ([3, 3, 10], True)


@pytest.mark.parametrize(
    ("options", "own", "expected"),
    [
        ({}, "scripted", ["scripted", "random"]),
        ({"opponent": "scripted"}, "self", ["self", "scripted"]),
        ({"opponent": "scripted"}, "random", ["random", "scripted"]),
    ],
)
def test_an_algorithm_chooses_whom_it_trains_against_but_not_whom_it_is_scored_against(options, own, expected):
    entry = {"id": "a2c", "params": {"env_kwargs": {"opponent": own, "side": "second"}}}
    plan = plan_here(
        {"tasks": {"id": "board/TicTacToe", "options": options | {"side": "first"}}, "algorithms": entry, "steps": 80}
    )
    [spec] = plan.specs.values()
    assert [spec.setup.protocol["options"][key] for key in ("opponent", "scored_against", "side")] == [
        *expected,
        "first",
    ]
    assert [note.partition(": ")[2] for note in plan.notes] == [
        f"its settings give the task opponent: {own}.",
        "its env_kwargs.side is IGNORED: the task's own first holds.",
    ]
