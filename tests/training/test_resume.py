"""A paused run ends with the weights and curves of an unbroken one."""

import inspect
import threading

import pytest

from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
from rlathlon.common.files import read_json
from rlathlon.tracking.store import Store
from tests.helpers import QUICK_PPO, advance_here, curves, one_spec, saved_weights

SMALL = {"policy_kwargs": {"net_arch": [16]}}
REPLAY = SMALL | {"batch_size": 16, "train_freq": 8, "buffer_size": 300, "learning_starts": 50}
ROLLOUT = {"n_steps": 32, "n_envs": 2, "batch_size": 32}
OU_NOISE = {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.3}
DQN_OPTIONS = {
    "double_q": True,
    "dueling": True,
    "prioritized_replay": True,
    "n_steps": 3,
    "exploration_decay": "exponential",
}
PIXELS = {"random_shift": 4, "policy_kwargs": {"features_extractor_class": "SmallCNN", "net_arch": []}}
CASES = [
    ("ppo", "classic/CartPole", ROLLOUT | {"learning_rate": "lin_1e-3", "clip_range": "lin_0.2"}),
    ("ppo", "box2d/LunarLander", ROLLOUT | {"normalize": True, "frame_stack": 2}),
    ("ppo", "mujoco/Hopper", ROLLOUT | {"normalize": True}),
    (
        "ppo",
        {"id": "atari/Breakout", "options": {"max_episode_steps": 60, "life_loss": True}},
        ROLLOUT | {"n_epochs": 1},
    ),
    ("ppo", "classic/Pendulum", ROLLOUT | {"use_sde": True}),
    ("a2c", "box2d/LunarLander", {"n_envs": 2, "normalize": True}),
    ("trpo", "classic/Pendulum", ROLLOUT),
    ("dqn", "classic/CartPole", REPLAY | {"target_update_interval": 70, "exploration_fraction": 0.9}),
    ("dqn", "classic/CartPole", REPLAY | DQN_OPTIONS | {"n_envs": 2, "normalize": True}),
    ("dqn", {"id": "atari/Pong", "options": {"max_episode_steps": 60}}, REPLAY | DQN_OPTIONS | PIXELS),
    ("ddpg", "mujoco/Hopper", REPLAY | OU_NOISE | {"layer_norm": True, "normalize_inputs": True, "weight_decay": 0.01}),
    ("td3", "classic/Pendulum", REPLAY | OU_NOISE | {"n_envs": 2, "critic_learning_rate": "lin_2e-3"}),
    ("sac", "classic/Pendulum", REPLAY | {"normalize": True, "n_steps": 3}),
    ("sb3:A2C", "classic/CartPole", {"n_envs": 2}),
    ("sb3:CrossQ", "classic/Pendulum", REPLAY),
    ("sb3:DDPG", "classic/Pendulum", REPLAY | OU_NOISE),
    ("sb3:DQN", "classic/CartPole", REPLAY | {"target_update_interval": 70, "exploration_fraction": 0.9}),
    ("sb3:PPO", "classic/CartPole", ROLLOUT),
    ("sb3:QRDQN", "classic/CartPole", REPLAY),
    ("sb3:RecurrentPPO", "classic/CartPole", ROLLOUT | {"n_epochs": 1, "policy_kwargs": {"lstm_hidden_size": 8}}),
    ("sb3:SAC", "classic/Pendulum", REPLAY | {"normalize": True, "use_sde": True}),
    ("sb3:TD3", "classic/Pendulum", REPLAY | OU_NOISE | {"n_envs": 2}),
    ("sb3:TQC", "classic/Pendulum", REPLAY),
    ("sb3:TRPO", "classic/CartPole", ROLLOUT),
]


def assert_same_run(one, other, spec):
    assert saved_weights(one.final.model) == saved_weights(other.final.model)
    assert saved_weights(one.best.model) == saved_weights(other.best.model)
    assert curves(one) == curves(other)
    assert read_json(one.score(spec.evaluation.score_key)) == read_json(other.score(spec.evaluation.score_key))


def test_every_algorithm_that_claims_it_is_covered():
    claims = {name for name, entry in (ALGORITHMS | STOCK_ALGORITHMS).items() if entry.resumes_exactly}
    assert {algorithm for algorithm, _, _ in CASES} == claims


@pytest.mark.parametrize(
    ("algorithm", "task", "params"), CASES, ids=lambda value: value if isinstance(value, str) else ""
)
def test_pausing_twice_changes_nothing(algorithm, task, params, store, tmp_path):
    spec, unbroken = one_spec({"id": algorithm, "preset": False, "params": params}, task), Store(tmp_path / "unbroken")
    assert advance_here(spec, unbroken)[-1].kind == "done"

    pauses = [advance_here(spec, store, until)[-1] for until in (100, 350)]
    folder = store.run(spec.id)
    assert [event.kind for event in pauses] == ["paused", "paused"]
    assert (folder.status().state, folder.final.model.exists()) == ("interrupted", False)
    events = advance_here(spec, store)

    assert [event.steps for event in events if event.kind == "started"] == [pauses[1].steps]
    assert [(resume["step"], resume["exact"]) for resume in folder.status().resumes] == [
        (e.steps, True) for e in pauses
    ]
    assert_same_run(folder, unbroken.run(spec.id), spec)
    assert not folder.checkpoint.exists()


@pytest.mark.parametrize("at_call", [1, 3, 4, 6])
def test_a_stop_in_the_middle_of_an_evaluation(at_call, store, tmp_path):
    class Countdown(threading.Event):
        calls = 0

        def is_set(self):
            # The evaluator asks before each episode; the supervisor asks at updates.
            self.calls += inspect.stack(0)[1].function == "check"
            return self.calls >= at_call

    spec, unbroken = one_spec(task="tests.user_code:Goal-v0"), Store(tmp_path / "unbroken")
    advance_here(spec, unbroken)
    kinds = [advance_here(spec, store, stop=Countdown())[-1].kind, advance_here(spec, store)[-1].kind]
    assert kinds == ["paused", "done"]
    assert_same_run(store.run(spec.id), unbroken.run(spec.id), spec)


@pytest.mark.parametrize("algorithm", [QUICK_PPO, {"id": "sb3:DQN", "params": REPLAY}])
def test_evaluating_and_checkpointing_do_not_touch_the_weights(algorithm, store, tmp_path):
    busy = {"evaluation": {"every": 64, "episodes": 3, "deterministic": False}, "checkpoint": {"every": 64}}
    specs, stores = [one_spec(algorithm), one_spec(algorithm, **busy)], [store, Store(tmp_path / "other")]
    assert specs[0].id == specs[1].id
    for spec, place in zip(specs, stores, strict=True):
        advance_here(spec, place)
    assert saved_weights(stores[0].run(spec.id).final.model) == saved_weights(stores[1].run(spec.id).final.model)


def test_an_environment_that_cannot_be_restored_says_so(store):
    spec = one_spec(task={"id": "tests.user_code:Goal-v0", "options": {"own_generator": True}})
    advance_here(spec, store, until=100)
    events = advance_here(spec, store)
    assert "not exactly" in events[0].message
    assert (events[-1].kind, events[-1].steps) == ("done", 512)
    assert [resume["exact"] for resume in store.run(spec.id).status().resumes] == [False]


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [("tests.user_code:LogsOddly", "CartPole-v1"), ("sb3:ARS", "CartPole-v1"), ("ppo", "tests.user_code:Goal-v0")],
)
def test_other_code_resumes_without_the_promise(algorithm, task, store):
    spec = one_spec({"id": algorithm}, task, steps=4500)
    assert advance_here(spec, store, until=10)[-1].kind == "paused"
    events = advance_here(spec, store)
    assert "no guarantee" in events[0].message
    assert events[-1].kind == "done"
