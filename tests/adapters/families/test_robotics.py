import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.adapters.families.robotics import FAMILY
from rlathlon.adapters.generic.screen import headless_backend

QUICK = ["FetchPickAndPlace-v4", "HandManipulatePen_BooleanTouchSensorsDense-v1", "AntMaze_UMaze-v5"]
SPARSE = [known for known in FAMILY.aliases if "Dense" not in known]
# The stock package, in a process of its own. Python's -O skips the assertions that fail with our MuJoCo.
ORIGINAL = """
import pickle, sys
import gymnasium as gym
import gymnasium_robotics

for known in sys.argv[1:]:
    env = gym.make(known)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(15)]
    episode = [env.reset(seed=7), *map(env.step, actions)]
    with open(known, "wb") as file:
        pickle.dump((actions, episode, env.spec.max_episode_steps), file)
"""


def episode(env, actions, seed=7):
    return [env.reset(seed=seed), *map(env.step, actions)]


def random_actions(env, count):
    env.action_space.seed(0)
    return [env.action_space.sample() for _ in range(count)]


@pytest.mark.parametrize("ids", [QUICK, pytest.param(SPARSE, marks=pytest.mark.long)], ids=["few", "all"])
def test_they_are_the_packages_own_tasks_whatever_was_played_before(ids, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # its mazes leave files there
    subprocess.run([sys.executable, "-O", "-c", ORIGINAL, *ids], check=True)
    for known in ids:
        (actions, original, limit), task = pickle.loads(Path(known).read_bytes()), find_task(known)
        assert (task.id.partition("/")[0], task.rules()["time_limit"]) == ("robotics", limit)
        env = task.make()
        episode(env, actions, seed=1)
        np.testing.assert_equal(episode(env, actions), original, known)


def test_every_goal_task_is_listed_in_its_newest_version():
    rlathlon.make("robotics/PointMaze_UMaze")
    ids = sorted(known for known in gym.registry if known.startswith(("Fetch", "Hand", "PointMaze", "AntMaze")))
    newest = {known[:-3]: known for known in ids if "Full" not in known}  # those are second names
    assert set(FAMILY.aliases) == set(newest.values())


@pytest.mark.parametrize(
    ("name", "reward_type"),
    [
        ("FetchPush", "dense"),
        ("HandManipulatePen", "dense"),
        ("HandManipulatePen", "sparse"),
        ("PointMaze_Open", "dense"),
    ],
)
def test_hindsight_replay_gets_each_steps_own_reward_for_a_batch(name, reward_type):
    venv = rlathlon.make_vec(f"robotics/{name}", seed=0, normalize=True, reward_type=reward_type)
    env = rlathlon.make(f"robotics/{name}", reward_type=reward_type)
    seen = [step[0] for step in episode(env, random_actions(env, 11))]
    achieved, desired = (np.array([each[key] for each in seen]) for key in ("achieved_goal", "desired_goal"))
    desired[::2] = achieved[::2]
    one_by_one = [env.unwrapped.compute_reward(*goals, {}) for goals in zip(achieved, desired, strict=True)]
    [batch] = venv.env_method("compute_reward", achieved, desired, [{}] * len(achieved), indices=[0])
    assert len(set(one_by_one)) > 1
    np.testing.assert_allclose(batch, one_by_one, atol=1e-6)


def test_success_is_being_at_the_goal_in_the_last_step():
    def success(gain):
        venv = rlathlon.make_vec("robotics/FetchReach", seed=0, max_episode_steps=10)
        seen = venv.reset()
        for _ in range(10):
            towards = gain * (seen["desired_goal"] - seen["achieved_goal"])
            seen, _, _, [info] = venv.step(np.pad(towards, [(0, 0), (0, 1)]))
        return info["episode"]["info"]["is_success"]

    assert (success(20), success(-20)) == (1, 0)


@pytest.mark.skipif(headless_backend() is None, reason="needs OSMesa or EGL")
def test_filming_does_not_change_the_episode():
    with rlathlon.make("robotics/FetchPickAndPlace", render_mode="rgb_array") as env:
        plain = episode(env, actions := random_actions(env, 3))
        filmed = [env.reset(seed=7), *((env.render(), env.step(action))[1] for action in actions)]
    np.testing.assert_equal(filmed, plain)


@pytest.mark.parametrize("continues", [True, False])
def test_a_maze_may_end_at_its_goal_and_leaves_no_file(continues, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    env = rlathlon.make("robotics/PointMaze_UMaze", continuing_task=continues)
    env.unwrapped.goal = env.reset(seed=0)[0]["achieved_goal"]
    assert env.step(np.zeros(2))[1:] == (1, not continues, False, {"success": True})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "robot"),
    [
        ("FetchPush", lambda world: world),
        ("PointMaze_UMaze", lambda world: world.point_env),
        ("AntMaze_UMaze", lambda world: world.ant_env),
    ],
)
def test_a_target_and_its_source_have_their_own_physics(name, robot):
    scales = {"mass_scale": 2, "friction_scale": 0.5, "damping_scale": 3}
    task = find_task(f"robotics/{name}", scales | {"source": {}, "max_episode_steps": 5})
    target, source = task.make(), task.source().make()
    assert task.source().identity() == find_task(f"robotics/{name}", {"max_episode_steps": 5}).identity()
    actions = random_actions(source, 5)
    assert (episode(target, actions)[-1][0]["observation"] != episode(source, actions)[-1][0]["observation"]).any()
    stock = robot(source.unwrapped).model
    for env in (target, pickle.loads(pickle.dumps(target))):
        model = robot(env.unwrapped).model
        for table, scale in {"body_subtreemass": 2, "geom_friction": 0.5, "dof_damping": 3}.items():
            np.testing.assert_allclose(getattr(model, table), scale * getattr(stock, table))
        np.testing.assert_array_equal(model.opt.gravity, stock.opt.gravity)


@pytest.mark.parametrize("name", ["FetchPush", "PointMaze_UMaze", "AntMaze_UMaze", "HandManipulateBlock"])
def test_a_scale_changes_nothing_else(name):
    stock, scaled = (rlathlon.make(f"robotics/{name}", **options) for options in ({}, {"mass_scale": 1 + 1e-12}))
    actions = random_actions(stock, 3)
    np.testing.assert_allclose(*(episode(env, actions)[-1][0]["observation"] for env in (stock, scaled)), atol=1e-5)


def test_a_task_has_a_source_only_when_it_is_given_one():
    plain, twofold = find_task("robotics/FetchReach"), find_task("robotics/FetchReach", {"source": {"mass_scale": 2}})
    assert (plain.adapts, plain.source(), plain.variants()) == (False, None, {})
    assert plain.protocol()["options"] == {"reward_type": "sparse", "max_episode_steps": 50}
    assert (twofold.adapts, twofold.variants()["source"].options) == (True, {"mass_scale": 2})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mass_scale": 0}, "mass_scale: must be a number above 0"),
        ({"source": {"damping_scale": -1}}, "source.damping_scale: must be a number above 0"),
        ({"source": {"mas_scale": 2}}, "source.mas_scale: .*Did you mean 'mass_scale'"),
        ({"source": True}, "source: "),
    ],
)
def test_bad_physics_is_refused(options, message):
    with pytest.raises(rlathlon.InputError, match=message):
        find_task("robotics/FetchReach", options)
