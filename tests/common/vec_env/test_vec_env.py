"""SB3's DummyVecEnv, Monitor and VecNormalize are the oracle."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, sync_envs_normalization

from rlathlon.common.vec_env import LeanVecEnv, LeanVecNormalize, fastest_step
from tests.helpers import Noise, box

SPACES = [box(3), box(4, dtype=np.float64, low=5, high=90), box(2, 3), gym.spaces.Dict(a=box(2), b=box(3))]
normalizers = st.none() | st.fixed_dictionaries(
    {"norm_obs": st.booleans(), "norm_reward": st.booleans(), "training": st.booleans()}
    | {
        "clip_obs": st.sampled_from([1, 10.0]),
        "clip_reward": st.sampled_from([0.5, 10]),
        "gamma": st.sampled_from([0.5, 1]),
    }
)


def assert_close(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs.keys() - {"episode"}:
            assert_close(ours[key], theirs[key])
    else:
        assert np.asarray(ours).dtype == np.asarray(theirs).dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@given(st.sampled_from(SPACES), st.integers(1, 4), normalizers, st.sampled_from(["step", "step_wait", "fastest_step"]))
def test_steps_equal_sb3s(space, n_envs, normalizer, way):
    def build(lean):
        def make():
            return Noise(copy.deepcopy(space), gym.spaces.Discrete(2))

        venv = LeanVecEnv([make] * n_envs) if lean else DummyVecEnv([lambda: Monitor(make())] * n_envs)
        venv._seeds = list(range(n_envs))
        return venv if normalizer is None else (LeanVecNormalize if lean else VecNormalize)(venv, **normalizer)

    ours, stock = build(way != "fastest_step"), build(False)
    step = {
        "step": ours.step,
        "step_wait": lambda actions: ours.step_async(actions) or ours.step_wait(),
        "fastest_step": fastest_step(ours),
    }[way]
    assert_close(ours.reset(), stock.reset())
    # Kept and compared afterwards: a later step must not overwrite an earlier one's arrays.
    steps = [(step(np.zeros(n_envs, int)), stock.step(np.zeros(n_envs, int))) for _ in range(80)]
    for got, expected in steps:
        for part in range(3):
            assert_close(got[part], expected[part])
        for info, expected_info in zip(got[3], expected[3], strict=True):
            assert_close(info, expected_info)
            if "episode" in info:
                assert [info["episode"][key] for key in "rl"] == pytest.approx(
                    [expected_info["episode"][key] for key in "rl"], abs=1e-5
                )
    if normalizer is not None:
        assert_close(ours.get_original_obs(), stock.get_original_obs())
        np.testing.assert_allclose(
            [ours.ret_rms.var, ours.ret_rms.count], [stock.ret_rms.var, stock.ret_rms.count], 1e-5
        )


def test_neighbouring_seeds_share_no_environment():
    venv = LeanVecEnv([lambda: gym.make("CartPole-v1")] * 8)
    assert len({env_seed for seed in range(100) for env_seed in venv.seed(seed)}) == 800


def test_a_subclass_keeps_its_own_step():
    class Doubling(DummyVecEnv):
        def step_wait(self):
            observations, rewards, dones, infos = super().step_wait()
            return observations, 2 * rewards, dones, infos

    venv = VecNormalize(Doubling([lambda: gym.make("CartPole-v1")]), norm_reward=False)
    venv.reset()
    assert fastest_step(venv)(np.zeros(1, int))[1] == 2


def test_the_normaliser_is_a_stock_one_to_sb3():
    ours, other = (LeanVecNormalize(LeanVecEnv([lambda: gym.make("CartPole-v1")])) for _ in range(2))
    ours.reset()
    ours.step(np.zeros(1, int))
    assert b"rlathlon" not in pickle.dumps(ours)
    sync_envs_normalization(ours, other)
    ours.step(np.zeros(1, int))
    assert other.obs_rms.count == pytest.approx(ours.ret_rms.copy().count) == ours.obs_rms.count - 1
