"""No algorithm gets more than 1% past its budget."""

import json
import zipfile

import pytest

from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
from rlathlon.tracking.store import Store
from tests.helpers import advance_here, assert_same_run, one_spec, plan_here, task_for

TINY = {"policy_kwargs": {"net_arch": [8]}}


def long_rollouts(algorithm):
    if algorithm.upper().endswith(("PPO", "A2C", "TRPO", "PQN")):
        return TINY | {"n_steps": 64} | ({} if "A2C" in algorithm.upper() else {"batch_size": 32})
    if "ARS" in algorithm:
        return {"n_delta": 2}
    return TINY | {"train_freq": 64, "gradient_steps": 4, "learning_starts": 10, "batch_size": 8}


def short_spec(algorithm, params, steps):
    task = {"id": task_for(algorithm), "options": {"max_episode_steps": 25}}
    return one_spec({"id": algorithm, "preset": False, "params": params}, task, steps=steps)


@pytest.mark.parametrize("algorithm", ALGORITHMS | STOCK_ALGORITHMS)
def test_the_last_rollout_is_cut_short(algorithm, store):
    spec = short_spec(algorithm, params := long_rollouts(algorithm), 150)
    last = advance_here(spec, store)[-1]
    assert (last.kind, last.steps) == ("done", 150)
    with zipfile.ZipFile(store.run(spec.id).final.model) as model:
        saved = json.loads(model.read("data"))
    assert all(saved[key] == params[key] for key in params.keys() & {"n_steps", "gradient_steps"})
    assert "collect_rollouts" not in saved


@pytest.mark.parametrize(
    ("algorithm", "updates"), [("a2c", 3), ("sb3:A2C", 3), ("sac", 4 + 4 + 2), ("sb3:TD3", 4 + 4 + 2)]
)
def test_the_short_rollout_is_learnt_from_and_a_resume_changes_nothing(algorithm, updates, store, tmp_path):
    spec, unbroken = short_spec(algorithm, long_rollouts(algorithm), 160), Store(tmp_path / "unbroken")
    advance_here(spec, unbroken)
    assert unbroken.run(spec.id).journal.records("train")[-1].metrics["train/n_updates"] == updates
    assert [advance_here(spec, store, until)[-1].steps for until in (128, None)] == [128, 160]
    assert_same_run(store.run(spec.id), unbroken.run(spec.id), spec)


@pytest.mark.parametrize("algorithm", ["a2c", "trpo", "sb3:TRPO", "sb3:MaskablePPO", "sb3:RecurrentPPO", "ppo"])
def test_one_step_that_is_left_over_gives_no_nan(algorithm, store):
    last = advance_here(short_spec(algorithm, long_rollouts(algorithm) | {"normalize_advantage": True}, 129), store)[-1]
    assert (last.kind, last.steps) == ("done", 129 if algorithm == "ppo" else 130)


@pytest.mark.parametrize("algorithm", ["td3", "sb3:SAC"])
def test_rollouts_of_whole_episodes_end_at_the_budget(algorithm, store):
    params = TINY | {"train_freq": [2, "episode"], "learning_starts": 10, "batch_size": 8}
    assert advance_here(short_spec(algorithm, params, 120), store)[-1].steps == 120


def test_ppos_preset_for_lunar_lander_keeps_to_20k(store):
    plan = plan_here({"tasks": "box2d/LunarLander", "algorithms": "ppo", "steps": "20k", "evaluation": {"episodes": 1}})
    assert advance_here(*plan.specs.values(), store)[-1].steps == 20_000


@pytest.mark.parametrize(
    ("steps", "as_released"), [(2048, "4b44b4b06f06d21a"), (2030, "873cd0a15b8f37a2"), (2000, None)]
)
def test_only_runs_that_are_cut_have_new_ids(steps, as_released):
    run_id = one_spec({"id": "ppo", "preset": False}, steps=steps).id
    assert run_id == as_released if as_released else run_id != "1e47856175acee0b"


@pytest.mark.parametrize("algorithm", ["td3", "sb3:SAC"])
def test_an_episode_that_ends_on_the_budget_is_learnt_from(algorithm, store):
    params = TINY | {"train_freq": [1, "episode"], "gradient_steps": 3, "learning_starts": 10, "batch_size": 8}
    advance_here(spec := short_spec(algorithm, params, 100), store)
    with zipfile.ZipFile(store.run(spec.id).final.model) as model:
        assert json.loads(model.read("data"))["_n_updates"] == 4 * 3
