import importlib.util

import gymnasium as gym
import numpy as np
import pytest

import rlathlon
from rlathlon.adapters import find_task


@pytest.mark.parametrize("name", ["classic/CartPole", "CLASSIC/cartpole", "CartPole-v1", "cartpole-v1"])
def test_spellings_of_one_task(name):
    assert find_task(name).id == "classic/CartPole"


def test_another_version_is_another_task():
    assert rlathlon.describe("CartPole-v0")["time_limit"] == 200


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("classic/CartPol", {}, "Did you mean 'classic/CartPole'"),
        ("hopper", {}, "Did you mean 'mujoco/Hopper'"),
        ("no_such_module:Env-v0", {}, "cannot import 'no_such_module'"),
        ("classic/Pendulum", {"gravity": 2}, "gravity: no such setting. Choose from: g"),
        ("classic/Pendulum", {"g": "moon"}, "Give a number"),
        ("mujoco/Hopper", {"zzz": 1}, "no such setting"),
        ("box2d/LunarLander", {"continuous": "maybe"}, "true or false"),
        ("classic/CartPole", {"max_episode_steps": 0}, "at least 1"),
        ("classic/CartPole", {"hide_velocity": True}, "Did you mean 'hide_velocities'"),
        ("dmc/cartpole_swingup", {}, "Did you mean 'dmc/cartpole-swingup'"),
        ("dmc/cheetah-run", {"time_limit": 5}, "time_limit: no such setting. Choose from: max_episode_steps"),
        ("minigrid/Unlock", {"observation": "rgb"}, "observation: there is no 'rgb'. Choose from: symbolic"),
        ("minigrid/Unlock", {"observation": "pixels", "encoding": "flat"}, "encoding: .* Keep one"),
        ("robotics/FetchReach", {"reward_type": "spars"}, "reward_type: .* Did you mean 'sparse'"),
        ("robotics/FetchReach", {"touch_sensors": "boolean"}, "touch_sensors: no such setting"),
    ],
)
def test_bad_tasks(name, options, message):
    with pytest.raises(rlathlon.InputError, match=message):
        rlathlon.make(name, **options)


@pytest.mark.parametrize(
    ("name", "package"),
    [("dmc/cheetah-run", "dm-control"), ("minigrid/Unlock", "minigrid"), ("FetchPush-v4", "gymnasium-robotics")],
)
def test_without_its_extra_a_task_gives_the_command(name, package, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(rlathlon.InputError, match=f"pip install {package}`"):
        rlathlon.describe(name)


def test_options_reach_training_and_evaluation():
    task = find_task("classic/Pendulum", {"g": 2})
    assert task.make().unwrapped.g == task.make_training().unwrapped.g == task.protocol()["options"]["g"] == 2.0


def test_reference_scores_hold_for_default_options_only():
    assert find_task("box2d/LunarLander", {"gravity": -10}).reference().solved == 200
    assert find_task("box2d/LunarLander", {"gravity": -5}).reference() is None


def test_an_environment_with_no_time_limit_gets_one_and_says_so():
    task = find_task("CliffWalking-v1")
    assert task.make().spec.max_episode_steps == 10_000
    assert "no time limit" in task.notes[0]


def test_a_walkers_episode_does_not_depend_on_earlier_ones():
    def episode(env, seed):
        env.reset(seed=seed), env.action_space.seed(seed)
        observations, done = [], False
        while not done and len(observations) < 300:
            observation, _, done, _, _ = env.step(env.action_space.sample())
            observations.append(observation)
        return np.array(observations).tobytes()

    def repeatable(make):
        used = make()
        return all(episode(used, seed) == episode(make(), seed) for seed in range(6))

    assert repeatable(lambda: rlathlon.make("box2d/BipedalWalker"))
    assert not repeatable(lambda: gym.make("BipedalWalker-v3"))


def test_a_users_entry_under_a_stock_id_is_another_task(tmp_path, monkeypatch):
    (tmp_path / "lighter.py").write_text(
        "import gymnasium as gym\n"
        "gym.register('Pendulum-v1', 'gymnasium.envs.classic_control:PendulumEnv', kwargs={'g': 2.0})\n"
        "gym.register('RamPong-v0', 'ale_py.env:AtariEnv', kwargs={'game': 'pong', 'obs_type': 'ram'})\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    for _ in range(2):
        theirs, stock = find_task("lighter:Pendulum-v1"), find_task("classic/Pendulum")
        assert (theirs.id, theirs.make().unwrapped.g, stock.make().unwrapped.g) == ("lighter:Pendulum-v1", 2, 10)
    assert find_task("lighter:RamPong-v0").make().observation_space.shape == (128,)


@pytest.mark.parametrize(
    ("task", "options"),
    [("torcs/g-track-1", {"frame_skip": 1, "max_episode_steps": None}), ("malmo/Maze", {"observation": "state"})],
)
def test_spelling_out_what_none_stands_for_changes_nothing(task, options):
    assert find_task(task, options).identity() == find_task(task).identity()
