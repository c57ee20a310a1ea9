import importlib.util
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlathlon
from rlathlon.adapters import find_task
from tests.helpers import plan_here

HIDDEN = {"hide_velocities": True}


def side_by_side(ours, theirs):
    ours.action_space.seed(0)
    yield ours.reset(seed=3)[:1], theirs.reset(seed=3)[:1]
    for action in (ours.action_space.sample() for _ in range(8)):
        yield ours.step(action)[:4], theirs.step(action)[:4]


@pytest.mark.parametrize("known", ["CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"])
def test_hidden_velocities_are_rl_zoos(known):
    wrappers = Path(importlib.util.find_spec("rl_zoo3").origin).with_name("wrappers.py")
    theirs = runpy.run_path(str(wrappers))["MaskVelocityWrapper"](gym.make(known))
    ours = find_task(known.replace("-v", "NoVel-v")).make_training()
    assert ours.observation_space == theirs.observation_space
    for one, other in side_by_side(ours, theirs):
        np.testing.assert_equal(one, other)


def test_the_acrobot_shows_only_its_angles():
    for one, other in side_by_side(rlathlon.make("classic/Acrobot", **HIDDEN), gym.make("Acrobot-v1")):
        assert (one[0].tolist(), one[1:]) == ([*other[0][:4], 0, 0], other[1:])


@pytest.mark.parametrize("options", [{}, {"hide_velocities": "no"}])
def test_runs_that_see_them_keep_their_ids_and_their_protocol(options):
    task = find_task("classic/Pendulum", options)
    assert task.identity() == {"id": "classic/Pendulum", "options": {}, "revision": 1}
    assert task.protocol()["options"] == {"g": 10.0, "max_episode_steps": 200}  # or reports would not pool old and new
    assert rlathlon.describe("classic/Pendulum")["options"]["hide_velocities"] is False


def test_it_is_another_task_with_the_same_reference_scores():
    hidden, plain = find_task("classic/CartPole", HIDDEN), find_task("classic/CartPole")
    assert hidden.identity()["options"] == HIDDEN
    assert hidden.protocol()["options"] == plain.protocol()["options"] | HIDDEN
    assert hidden.reference() == plain.reference()
    assert list(hidden.preset_keys()) == ["classic/CartPoleNoVel", *plain.preset_keys()]


@pytest.mark.parametrize("plain", ["CartPole-v1", "classic/CartPole"])
def test_the_plain_tasks_zoo_entry_is_not_taken(plain, tmp_path):
    (tmp_path / "ppo.yml").write_text(f"{plain}: {{n_timesteps: 2048}}")
    suite = {"tasks": {"id": "classic/CartPole", "options": HIDDEN}, "algorithms": {"id": "ppo", "zoo": "ppo.yml"}}
    with pytest.raises(rlathlon.InputError, match="has no entry for CartPoleNoVel-v1"):
        plan_here(suite)
