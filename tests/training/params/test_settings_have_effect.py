"""A setting is honoured or refused, and never ignored."""

import dataclasses
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from stable_baselines3.common import base_class

import rlathlon
from rlathlon.execution.calls import WorkerCalls
from rlathlon.execution.executor import Executor
from rlathlon.tracking.store import Store
from rlathlon.training.params.settings import RunnerSettings
from tests.helpers import QUICK_PPO, advance_here, flat_weights, one_spec, plan_here, run_here

TINY = {"policy_kwargs": {"net_arch": [4]}}
REPLAY = TINY | {"learning_starts": 16, "batch_size": 8, "train_freq": 8}
SWING = {"id": "classic/Pendulum", "options": {"max_episode_steps": 8}}
POLE = {"id": "classic/CartPole", "options": {"max_episode_steps": 12}}
HOPPER = {"id": "transfer/Hopper", "options": {"max_episode_steps": 8}}
# One algorithm for each way of training.
KINDS = {
    "ppo": (SWING, TINY | {"n_steps": 16, "batch_size": 16, "n_epochs": 1}),
    "dqn": (POLE, REPLAY),
    "td3": (SWING, REPLAY),
    "ompo": (HOPPER, REPLAY | {"source_ratio": 1, "source_unit": "step", "local_buffer_size": 16}),
    "parallel-ddpg": (SWING, REPLAY | {"test_episodes": 0}),
    "sb3:A2C": (SWING, TINY | {"n_steps": 8}),
    "sb3:SAC": (SWING, REPLAY),
    "sb3:ARS": (SWING, TINY | {"n_delta": 2, "zero_policy": False}),
    "tests.user_code:LogsOddly": (SWING, TINY | {"n_steps": 16, "batch_size": 16, "n_epochs": 1}),
}
NORMAL, DRIFTING = ({"noise_type": kind, "noise_std": 0.3} for kind in ("normal", "ornstein-uhlenbeck"))
# By the runner's key: settings with it, and the settings to hold those against.
CHANGES = [
    ("policy", {"policy": "tests.user_code:Shifted{}"}, {}),
    ("n_envs", {"n_envs": 2}, {}),
    ("normalize", {"normalize": True}, {}),
    ("frame_stack", {"frame_stack": 2}, {}),
    ("noise_type", DRIFTING, NORMAL),
    ("noise_std", NORMAL | {"noise_std": 0.9}, NORMAL),
    *((key, base | {key: 0.9}, base) for key in ("noise_theta", "noise_dt") for base in ({}, NORMAL, DRIFTING)),
    ("env_wrapper", {"env_wrapper": "tests.user_code.Contrary"}, {}),
    ("vec_env_wrapper", {"vec_env_wrapper": "tests.user_code.ContraryToAll"}, {}),
    ("callback", {"callback": "tests.user_code.Scrambles"}, {}),
    ("train_on", {"train_on": "source"}, {}),
    ("source_ratio", {"source_ratio": 3}, {}),
    ("shaping", {"shaping": {"step_penalty": 0.5, "clip": [-3, 0.2]}}, {}),
    ("advising", {"advising": "expert"}, {}),
    ("coach", {"coach": {"expert": "expert", "episodes": 6, "updates": 5, "weight": 50, "predicts": "endings"}}, {}),
    ("curriculum", {"curriculum": [{"options": {"max_episode_steps": 3}, "steps": 32}]}, {}),
    ("data", {"data": {"source": "expert", "episodes": 2}}, {}),
    ("start_from", {"start_from": "expert"}, {}),
]


def test_every_key_of_the_runner_is_walked():
    assert {key for key, _, _ in CHANGES} == {field.name for field in dataclasses.fields(RunnerSettings)}


@pytest.mark.parametrize("algorithm", KINDS)
@pytest.mark.long
def test_each_key_of_the_runner_changes_the_run_or_is_refused(algorithm, store):
    task, usual = KINDS[algorithm]

    def weights(params):
        """None if they are refused."""
        if "policy" in params:
            params = {"policy": params["policy"].format(POLICY_KINDS.get(algorithm, "ActorCritic"))}
        entries = [{"id": algorithm, "label": name, "preset": False, "params": usual} for name in ("expert", "learner")]
        entries[1]["params"] = usual | params
        # A coach learns only from episodes that terminate.
        ending = {"id": "mujoco/InvertedPendulum"} if "coach" in params and task is SWING else task
        ending = HOPPER | {"options": {"max_episode_steps": 40}} if "coach" in params and task is HOPPER else ending
        ending = POLE | {"options": {"max_episode_steps": 60}} if "coach" in params and task is POLE else ending
        try:
            rows = run_here({"tasks": [ending], "algorithms": entries, "steps": 64, "evaluation": EVALUATION}, store)
        except rlathlon.InputError:
            return None
        assert [row.error for row in rows] == [None, None], params
        return [flat_weights(store.run(row.id).final.model) for row in rows]

    ignored, honoured = [], 0
    for key, params, base in CHANGES:
        if (changed := weights(params)) is not None:
            honoured += 1
            ignored += [key] if np.array_equal(changed[1], weights(base)[1] if base else changed[0]) else []
    assert ignored == []
    assert honoured >= 5


EVALUATION = {"every": 64, "episodes": 1}
POLICY_KINDS = {"dqn": "DQN", "td3": "TD3", "parallel-ddpg": "TD3", "sb3:SAC": "SAC", "sb3:ARS": "ARS", "ompo": "OMPO"}


def test_ars_keeps_its_schedule_across_a_pause_and_its_curve_shows_the_tasks_returns(store):
    params = {"n_delta": 1, "learning_rate": "lin_0.02", "shaping": {"step_penalty": 1000}}
    spec = one_spec({"id": "sb3:ARS", "params": params}, SWING, steps=160)
    assert [advance_here(spec, store, until)[-1].steps for until in (96, None)] == [96, 160]
    records = {record.step: record.metrics for record in store.run(spec.id).journal.records("train")}
    assert [records[step]["train/learning_rate"] for step in (112, 160)] == pytest.approx([0.008, 0.002])
    assert all(metrics["rollout/ep_rew_mean"] > -8 * 17 for metrics in records.values())


def test_a_users_argument_is_not_held_to_our_ranges():
    params = {"tau": 5, "batch_size": 0, "loss_class": "huber", "net_arch": "wide"}
    assert one_spec({"id": "tests.user_code:OwnMeanings", "params": params}).setup.params == params
    with pytest.raises(rlathlon.InputError, match=r"gamma: 5\.0 is out of range"):
        one_spec({"id": "tests.user_code:OwnMeanings", "params": {"gamma": 5}})


def test_a_stock_algorithm_that_cannot_use_masks_is_told_so():
    plan = plan_here({"tasks": "board/TicTacToe", "algorithms": ["trpo", "sb3:TRPO"], "steps": 4096})
    assert [note.split()[0] for note in plan.notes if "does not use" in note] == ["sb3:TRPO"]


def on(device):
    return one_spec(QUICK_PPO | {"params": QUICK_PPO["params"] | {"device": device}})


@pytest.fixture
def executor(store):
    (executor := Executor(store, 8)).in_worker = WorkerCalls
    return executor


@pytest.mark.skipif(torch.cuda.is_available(), reason="it has a GPU")
def test_a_gpu_that_is_not_there_is_refused(store, executor):
    with pytest.raises(rlathlon.InputError, match="torch finds no 'cuda'"):
        executor.prepare([spec := on("cuda")])
    assert "torch finds no 'cuda'" in advance_here(spec, store)[-1].message
    with pytest.raises(rlathlon.InputError, match="no device called 'gpu'"):
        on("gpu")


def test_the_cpu_is_kept_for_scoring_images_too(store):
    task = {"id": "atari/Pong", "options": {"max_episode_steps": 5}}
    spec = one_spec(
        QUICK_PPO | {"params": {"n_steps": 4, "batch_size": 4, "n_epochs": 1, "device": "cpu"}}, task, steps=4
    )
    with mock.patch.object(base_class, "get_device", wraps=base_class.get_device) as choosing:
        assert advance_here(spec, store.create())[-1].kind == "done"
        rlathlon.evaluate(spec.id, store=store.path)
    assert {call.args[0] for call in choosing.call_args_list} == {"cpu"}


def test_local_runs_take_one_gpu_each(executor):
    specs = [
        dataclasses.replace(on(device), seed=seed) for seed, device in enumerate(["cuda:1", "cuda", "cuda", "cpu"])
    ]
    two_gpus = mock.Mock(gpu_count=lambda: 2, device_problem=lambda _: None)
    with mock.patch.object(executor, "in_worker", return_value=two_gpus):
        executor.prepare(specs)

    def new_worker(_):
        executor._workers.append(worker := mock.Mock(job=None))
        worker.give = lambda job: setattr(worker, "job", job)
        return worker

    for spec in specs:
        executor.advance(spec)
    with mock.patch.object(executor, "_idle_worker", new_worker):
        list(executor._start_what_fits())
    assert {job.spec.seed: job.gpu for job in executor._under_way()} == {0: 1, 1: 0, 3: None}


@pytest.mark.skipif(torch.cuda.is_available(), reason="it has a GPU")
@pytest.mark.parametrize("algorithm", ["sb3:SAC", "sb3:RecurrentPPO"])
def test_a_checkpoint_from_a_gpu_goes_on_on_a_cpu(algorithm, store):
    """Its tensors and its replay are labelled as torch labels those of a GPU."""
    params = REPLAY | {"use_sde": True} if "SAC" in algorithm else {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
    spec, unbroken = one_spec({"id": algorithm, "params": params}, SWING, steps=64), Store("unbroken")
    advance_here(spec, unbroken)
    from rlathlon.algorithms.base import state

    def on_the_gpu(buffer, real=state.replay_state):
        return dataclasses.replace(taken := real(buffer), fields=taken.fields | {"device": torch.device("cuda")})

    with (
        mock.patch("torch.serialization.location_tag", return_value="cuda:0"),
        mock.patch.object(state, "replay_state", on_the_gpu),
        mock.patch("rlathlon.training.recorder.save_model"),
    ):
        advance_here(spec, store, until=32)
    assert b"cuda:0" in Path(store.run(spec.id).checkpoint(32)).read_bytes()
    assert advance_here(spec, store)[-1].kind == "done"
    np.testing.assert_array_equal(*(flat_weights(each.run(spec.id).final.model) for each in (store, unbroken)))
