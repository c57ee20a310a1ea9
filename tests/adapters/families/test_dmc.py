import os
import subprocess
import sys

import numpy as np
import pytest

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.adapters.families.dmc import FAMILY
from rlathlon.adapters.generic.screen import headless_backend

QUICK = ("cartpole-swingup", "finger-turn_easy", "quadruped-walk")
# Stock dm_control, in a process of its own. It needs an OpenGL for the quadruped's escape.
ORIGINAL = """
import sys
import numpy as np
from dm_control import suite

for name in sys.argv[1:]:
    domain, task = name.split("-")
    env = suite.load(domain, task, {"random": 0 if domain == "lqr" else 7})
    env.task.random.seed(7)
    moments, bounds = [env.reset()], env.action_spec()
    actions = np.random.default_rng(0).uniform(-0.8, 0.8, (30, *bounds.shape)).astype(np.float32)
    moments += [env.step(action) for action in actions]
    seen = [np.concatenate([np.ravel(part) for part in moment.observation.values()]) for moment in moments]
    rewards = [moment.reward for moment in moments[1:]]
    np.savez(name, actions=actions, seen=seen, rewards=rewards, high=bounds.maximum, limit=env._step_limit)
"""


@pytest.mark.parametrize(
    "names", [QUICK, pytest.param(FAMILY.task_names(), marks=pytest.mark.long)], ids=["few", "all"]
)
def test_they_are_the_packages_own_tasks(names):
    opengl = {"MUJOCO_GL": headless_backend() or "disable"}
    subprocess.run([sys.executable, "-c", ORIGINAL, *names], check=True, env=os.environ | opengl)
    for name in names:
        original, env = dict(np.load(f"{name}.npz")), rlathlon.make(f"dmc/{name}")
        env.reset(seed=1), env.step(env.action_space.high)
        first, steps = env.reset(seed=7)[0], [env.step(action) for action in original["actions"]]
        np.testing.assert_array_equal([first, *(step[0] for step in steps)], np.float32(original["seen"]), name)
        assert [step[1] for step in steps] == original["rewards"].tolist(), name
        if not name.startswith("lqr"):
            np.testing.assert_array_equal(env.action_space.high, np.float32(original["high"]), name)
            assert find_task(f"dmc/{name}").rules()["time_limit"] == original["limit"], name


def test_every_task_is_listed():
    rlathlon.make("dmc/pendulum-swingup")
    from dm_control import suite

    assert set(FAMILY.task_names()) == {f"{domain}-{task}" for domain, task in suite.ALL_TASKS}


@pytest.mark.parametrize(("options", "limit"), [({}, 1000), ({"max_episode_steps": 1100}, 1100)])
def test_an_episode_is_truncated_and_never_terminates(options, limit):
    env = rlathlon.make("dmc/pendulum-swingup", **options)
    env.reset(seed=0)
    assert [env.step(np.ones(1))[2:4] for _ in range(limit)] == [(False, False)] * (limit - 1) + [(False, True)]


def test_lqr_terminates_at_rest_and_its_bound_does_not_hinder_the_optimal_controller():
    env = rlathlon.make("dmc/lqr-lqr_2_1")
    from dm_control.suite import lqr_solver

    gains = lqr_solver.solve(env.unwrapped.simulator)[1]
    state = env.reset(seed=0)[0]
    for _ in range(100):
        action = np.float32(gains @ state)
        assert env.action_space.contains(action)
        state, _, terminated, _, _ = env.step(action)
        assert not terminated
    env.unwrapped.simulator.physics.reset()
    assert env.step(np.zeros(1))[2:4] == (True, False)
    assert env.action_space.high == 10


def test_physics_that_blows_up_ends_the_episode_and_not_the_run(capsys):
    env = rlathlon.make("dmc/cartpole-swingup")
    first = env.reset(seed=0)[0]
    env.unwrapped.simulator.physics.data.qvel[:] = 1e12
    np.testing.assert_equal(env.step(np.zeros(1)), (first, 0, False, True, {"physics_error": True}))
    assert "cut off" in capsys.readouterr().err
    np.testing.assert_array_equal(env.reset(seed=0)[0], first)
    with pytest.raises(RuntimeError, match="BADCTRL"):  # a policy that has diverged is no fault of the physics
        env.step(np.array([np.nan]))


def test_training_is_quiet_and_needs_no_opengl():
    code = "import os, sys, rlathlon\nfor name in sys.argv[1:]: rlathlon.make(name).reset()\n"
    code += "print('MUJOCO_GL' in os.environ, 'OpenGL.GL' in sys.modules)"
    bare = {name: value for name, value in os.environ.items() if not name.endswith(("DISPLAY", "_GL", "GL_PLATFORM"))}
    command = [sys.executable, "-c", code, "dmc/quadruped-escape", "dmc/cheetah-run"]
    result = subprocess.run(command, env=bare, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("False False\n", "")


@pytest.mark.long
@pytest.mark.skipif(headless_backend() is None, reason="needs OSMesa or EGL")
def test_each_episodes_terrain_is_drawn():
    def last_frame(*seeds):
        with rlathlon.make("dmc/quadruped-escape", render_mode="rgb_array") as env:
            return [(env.reset(seed=seed), env.render()) for seed in seeds][-1][1]

    np.testing.assert_array_equal(last_frame(0, 1), last_frame(1))
