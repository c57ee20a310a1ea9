"""A paused or killed run ends with the weights and curves of an unbroken one."""

import inspect
import threading

import pytest

from rlathlon.adapters import FAMILIES
from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
from rlathlon.tracking.store import Store
from tests.helpers import QUICK_PPO, advance_here, assert_same_run, kill_at, one_spec, saved_weights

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
WRAPPERS = {
    "env_wrapper": [
        {"rl_zoo3.wrappers.FrameSkip": {"skip": 3}},
        "gymnasium.wrappers.NormalizeReward",  # it learns from episode to episode
        "rl_zoo3.wrappers.HistoryWrapper",
        "sb3_contrib.common.wrappers.TimeFeatureWrapper",
    ],
    "vec_env_wrapper": {"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": 2}},
}
SELF_PLAY = {"id": "board/TicTacToe", "options": {"opponent": "self", "snapshot_every": 60, "snapshots": 3}}
DISCRIMINATOR = {"local_buffer_size": 70, "discriminator_rounds": 2, "discriminator_steps": 2, "gradient_steps": 3}
RANDOMISED = {"id": "transfer/Hopper", "options": {"source": {"foot_len": [0.1, 0.3]}, "max_episode_steps": 40}}
DRIFTING = {"id": "transfer/HopperDrift", "options": {"max_episode_steps": 40}}
TWO_MAZES = {"id": "robotics/PointMaze_UMaze", "options": {"mass_scale": 2, "source": {}, "max_episode_steps": 30}}
HINDSIGHT = {"replay_buffer_class": "HerReplayBuffer", "source_ratio": 2, "source_unit": "step"}
ACTORS = {"ou_sigma": [0.2, 0.4], "param_noise_prob": 0.5, "rebuild_every": 3, "test_episodes": 1, "test_every": 150}
LEGS = {"mirror": True, "reward_scale": 10, "layer_norm": True, "normalize_inputs": True, "n_steps": 3}
LSTM = {"n_epochs": 2, "policy_kwargs": {"lstm_hidden_size": 8}}
CASES = [
    ("dqn", "grid/LavaWorld", REPLAY | {"advising": {"teacher": "planner", "ask": "state_novelty", "check": "counts"}}),
    ("dqn", {"id": "malmo/HillDescent", "options": {"max_episode_steps": 30}}, REPLAY),
    ("parallel-ddpg", "muscle/Walk", REPLAY | ACTORS | LEGS | {"actor_learning_rate": "lin_1e-3"}),
    ("tqc", "muscle/Walk", REPLAY | {"mirror": True, "normalize": True, "n_steps": 3}),
    ("ppo", {"id": "ple/FlappyBird", "options": {"max_episode_steps": 60}}, ROLLOUT | {"normalize": True}),
    ("dqn", {"id": "minatar/Breakout", "options": {"max_episode_steps": 60}}, REPLAY),
    ("ppo", SELF_PLAY, ROLLOUT | {"normalize": True}),
    ("ppo", SELF_PLAY, ROLLOUT | {"n_epochs": 2, "policy_kwargs": {"optimizer_class": "torch.optim.Adamax"}}),
    ("dqn", SELF_PLAY, REPLAY | DQN_OPTIONS | {"n_envs": 2}),
    ("ddpg", {"id": "board/ConnectFour", "options": {"opponent": "scripted"}}, REPLAY | OU_NOISE),
    ("sb3:MaskablePPO", SELF_PLAY, ROLLOUT | {"n_epochs": 2}),
    ("ompo", RANDOMISED, REPLAY | DISCRIMINATOR | {"source_ratio": 2, "normalize": True}),
    ("ompo", DRIFTING, REPLAY | DISCRIMINATOR | {"n_envs": 2}),
    ("darc", RANDOMISED, REPLAY | {"source_ratio": 2}),
    ("ompo", TWO_MAZES, REPLAY | DISCRIMINATOR | HINDSIGHT | {"normalize": True}),
    ("darc", TWO_MAZES, REPLAY | HINDSIGHT | {"n_envs": 2}),
    ("sac", DRIFTING, REPLAY | {"train_on": "both", "source_ratio": 2}),
    ("ppo", "classic/CartPole", ROLLOUT | {"learning_rate": "lin_1e-3", "clip_range": "lin_0.2"}),
    ("ppo", "box2d/LunarLander", ROLLOUT | {"normalize": True, "frame_stack": 2}),
    ("ppo", "mujoco/Hopper", ROLLOUT | {"normalize": True}),
    (
        "ppo",
        {"id": "atari/Breakout", "options": {"max_episode_steps": 60, "life_loss": True}},
        ROLLOUT | {"n_epochs": 1},
    ),
    ("ppo", "classic/Pendulum", ROLLOUT | {"use_sde": True}),
    ("ppo", "classic/Pendulum", ROLLOUT | WRAPPERS),
    ("a2c", "box2d/LunarLander", {"n_envs": 2, "normalize": True}),
    ("trpo", "classic/Pendulum", ROLLOUT),
    ("dqn", "classic/CartPole", REPLAY | {"target_update_interval": 70, "exploration_fraction": 0.9}),
    ("dqn", "classic/CartPole", REPLAY | DQN_OPTIONS | {"n_envs": 2, "normalize": True}),
    ("dqn", {"id": "atari/Pong", "options": {"max_episode_steps": 60}}, REPLAY | DQN_OPTIONS | PIXELS),
    ("ddpg", "mujoco/Hopper", REPLAY | OU_NOISE | {"layer_norm": True, "normalize_inputs": True, "weight_decay": 0.01}),
    ("td3", "classic/Pendulum", REPLAY | OU_NOISE | {"n_envs": 2, "critic_learning_rate": "lin_2e-3"}),
    ("sac", "classic/Pendulum", REPLAY | {"normalize": True, "n_steps": 3}),
    ("sac", "classic/Pendulum", REPLAY | {"use_sde": True, "sde_sample_freq": 3, "n_envs": 2}),
    ("tqc", "classic/Pendulum", REPLAY | {"use_sde": True, "use_sde_at_warmup": True}),
    ("crossq", "classic/Pendulum", REPLAY | {"policy_kwargs": {"net_arch": [8], "renorm_warmup_steps": 30}}),
    ("qrdqn", SELF_PLAY, REPLAY | DQN_OPTIONS | {"policy_kwargs": {"net_arch": [8], "n_quantiles": 5}}),
    ("pqn", "classic/CartPole", ROLLOUT | {"normalize": True}),
    ("recurrent-ppo", SELF_PLAY, ROLLOUT | LSTM),
    ("recurrent-ppo", "classic/Pendulum", ROLLOUT | LSTM | {"use_sde": True, "normalize": True}),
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
    ("sac", {"id": "dmc/reacher-easy", "options": {"max_episode_steps": 60}}, REPLAY),
    ("ppo", {"id": "minigrid/Fetch-6x6-N2", "options": {"max_episode_steps": 60}}, ROLLOUT),
    (
        "sb3:TQC",
        {"id": "robotics/FetchReach", "options": {"max_episode_steps": 30}},
        REPLAY | {"replay_buffer_class": "HerReplayBuffer", "normalize": True},
    ),
]


IN_LONG = STOCK_ALGORITHMS.keys() - {"sb3:PPO", "sb3:SAC"}


def _is_long(algorithm, task, params):
    return algorithm in IN_LONG or (algorithm, task) == ("ompo", TWO_MAZES)


def test_every_algorithm_that_claims_it_is_covered():
    claims = {name for name, entry in (ALGORITHMS | STOCK_ALGORITHMS).items() if entry.resumes_exactly}
    assert {algorithm for algorithm, _, _ in CASES} == claims


def test_every_family_is_covered():
    tasks = {task if isinstance(task, str) else task["id"] for _, task, _ in CASES}
    assert {task.partition("/")[0] for task in tasks} == set(FAMILIES) - {"torcs"}  # see test_torcs.py


@pytest.mark.parametrize(
    ("algorithm", "task", "params"),
    [pytest.param(*case, marks=[pytest.mark.long] if _is_long(*case) else []) for case in CASES],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pause_and_a_kill_change_nothing(algorithm, task, params, store, tmp_path):
    entry, unbroken = {"id": algorithm, "preset": False, "params": params}, Store(tmp_path / "unbroken")
    assert advance_here(one_spec(entry, task), unbroken)[-1].kind == "done"

    spec = one_spec(entry, task, checkpoint={"every": 320})
    folder, pause = store.run(spec.id), advance_here(spec, store, until=100)[-1]
    assert (pause.kind, folder.status().state, folder.status().steps) == ("paused", "interrupted", pause.steps)
    kill_at(440, spec, store)
    saved = folder.status().steps
    assert (folder.status().state, folder.final.model.exists()) == ("interrupted", False)
    assert 320 <= saved <= folder.journal.records()[-1].step
    events = advance_here(spec, store)

    assert [event.steps for event in events if event.kind == "started"] == [saved]
    assert [(entry["step"], entry["exact"]) for entry in folder.status().resumes] == [
        (pause.steps, True),
        (saved, True),
    ]
    assert_same_run(folder, unbroken.run(spec.id), spec)
    assert not folder.checkpoints.exists()


@pytest.mark.parametrize(
    ("algorithm", "params", "logged"),
    [
        ("benchmarks.own_losses:SmallValues", ROLLOUT, "train/shrink"),
        ("benchmarks.own_losses:MeanSAC", REPLAY, "train/critic_loss"),
        ("examples.kl_penalty_ppo:KLPenaltyPPO", ROLLOUT, "train/beta"),
        ("examples.auxiliary_head_ppo:AuxiliaryHeadPPO", ROLLOUT, "train/auxiliary_loss"),
        ("examples.munchausen_dqn:MunchausenDQN", REPLAY, "train/munchausen_bonus"),
    ],
)
def test_a_loss_of_ones_own_is_compiled_logged_and_resumed(algorithm, params, logged, store, tmp_path):
    task, unbroken = "classic/Pendulum" if "SAC" in algorithm else "classic/CartPole", Store(tmp_path / "unbroken")
    spec = one_spec({"id": algorithm, "preset": False, "params": params}, task, checkpoint={"every": 320})
    advance_here(spec, unbroken)
    kill_at(440, spec, store)
    advance_here(spec, store)
    folder = store.run(spec.id)
    assert_same_run(folder, unbroken.run(spec.id), spec)
    assert (folder.status().backend, len(folder.status().resumes)) == ("compiled", 1)
    assert any(logged in record.metrics for record in folder.journal.records())


def test_a_users_callback_and_wrapper_keep_their_counts(store, tmp_path):
    parts = {"callback": "tests.user_code.SlowsDown", "env_wrapper": {"tests.user_code.Curious": {"bonus": "2"}}}
    spec = one_spec(QUICK_PPO | {"params": QUICK_PPO["params"] | parts}, checkpoint={"every": 128})
    unbroken = Store(tmp_path / "unbroken")
    advance_here(spec, unbroken)
    kill_at(320, spec, store)
    assert "resumed at step 256, with no guarantee" in advance_here(spec, store)[0].message
    assert_same_run(store.run(spec.id), unbroken.run(spec.id), spec)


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
