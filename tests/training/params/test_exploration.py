"""Noise and warm-up for each action, and scores on other tasks."""

from contextlib import ExitStack

import gymnasium as gym
import numpy as np
import pytest

import rlathlon
from rlathlon.algorithms import DDPG, TD3, ParallelDDPG
from rlathlon.common.files import read_json
from rlathlon.training.build import build_trainee
from rlathlon.training.params.reading import resolve_settings
from tests.helpers import QUICK_PPO, Noise, advance_here, box, in_sb3s_loops, one_spec

LANDER, OU = "box2d/LunarLanderContinuous", {"noise_type": "ornstein-uhlenbeck"}


@pytest.mark.parametrize("kind", [DDPG, TD3, ParallelDDPG, lambda *args, **keys: in_sb3s_loops(DDPG(*args, **keys))])
def test_the_warm_up_keeps_to_its_ranges(kind):
    env, ranges = Noise(box(2), gym.spaces.Box(np.float32([-1, 0]), np.float32([1, 10]))), [[-0.5, 0], [8, 10]]
    model = kind("MlpPolicy", env, warm_up_ranges=ranges, learning_starts=300, seed=0, policy_kwargs={"net_arch": [4]})
    model.learn(360)
    actions = model.policy.unscale_action(model.replay_buffer.actions[: model.replay_buffer.pos, 0])
    np.testing.assert_allclose(np.stack([actions[:300].min(0), actions[:300].max(0)], 1), ranges, atol=0.06)
    assert actions[300:, 1].min() < 8


def test_noise_has_each_actions_spread_and_memory():
    spec = one_spec(
        {"id": "ddpg", "params": OU | {"noise_std": [0.1, 0.4], "noise_theta": [0.1, 1], "noise_dt": 0.5}},
        LANDER,
        20_000,
    )
    with ExitStack() as cleanup:
        noise = build_trainee(spec.task, resolve_settings("ddpg", spec.setup.params), 0, cleanup).model.action_noise
    drawn, kept = np.array([noise() for _ in range(40_000)]), np.array([0.95, 0.5])
    np.testing.assert_allclose(drawn.std(axis=0), [0.1, 0.4] * np.sqrt(0.5 / (1 - kept**2)), rtol=0.06)
    np.testing.assert_allclose((drawn[1:] * drawn[:-1]).mean(axis=0) / drawn.var(axis=0), kept, atol=0.02)


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"noise_std": [0.1] * 3}, "noise_std: has 3 numbers"),
        ({"noise_std": [0.1, "much"]}, "noise_std: .* does not fit"),
        (OU | {"noise_theta": [1, 3], "noise_dt": 1}, "noise_theta: times noise_dt"),
        ({"warm_up_ranges": [[0, 1]]}, "warm_up_ranges: give"),
        ({"warm_up_ranges": [[0, 1], [0, 2]]}, "warm_up_ranges: give"),
    ],
)
def test_bad_settings(params, words):
    with pytest.raises(rlathlon.InputError, match=words):
        one_spec({"id": "ddpg", "params": params}, LANDER, 20_000)


def test_a_grid_can_name_other_tasks(store):
    task = {
        "id": "mujoco/Hopper",
        "options": {"max_episode_steps": 9},
        "grid": {"task": ["transfer/Hopper", "Hopper-v5"]},
    }
    spec = one_spec(QUICK_PPO, task, steps=64)
    assert advance_here(spec, store)[-1].kind == "done"
    scored = read_json(store.run(spec.id).score(spec.evaluation.score_key))
    other, same = scored["grid"]
    assert (same["score"] == scored["score"] != other["score"], other["metrics"]["episode_length"]) == (True, 9)
    with pytest.raises(rlathlon.InputError, match="no model fits"):
        one_spec(QUICK_PPO, task | {"grid": {"task": ["mujoco/Ant"]}})
