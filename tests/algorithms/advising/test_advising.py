from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import rlathlon
from rlathlon.algorithms import DQN, PPO, Advising
from rlathlon.algorithms.advising.settings import RULES
from rlathlon.algorithms.advising.signals import Disagreement, Experience, Novelty, Standardiser
from rlathlon.algorithms.advising.student import CALIBRATION_STEPS
from tests.helpers import flat_parameters, in_sb3s_loops

QUICK = {"batch_size": 8, "learning_starts": 30, "train_freq": 8, "seed": 0, "policy_kwargs": {"net_arch": [8]}}


class Rooms(gym.Env):
    """Twelve states in a random order. A student may not take action 3, so each of those in replay was advised."""

    observation_space, action_space = gym.spaces.Box(0, 1, (12,)), gym.spaces.Discrete(4)

    def action_masks(self):
        return np.array([True, True, True, False])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        return np.eye(12, dtype=np.float32)[self.np_random.integers(12)], 0.0, self.np_random.random() < 0.1, False, {}


def always_three(observations, legal=None):
    return np.full(len(observations), 3)


def advised_in_replay(model):
    buffer = model.replay_buffer
    return buffer.observations[: buffer.size()][buffer.actions[: buffer.size(), :, 0] == 3]


@settings(max_examples=20)
@given(
    st.sampled_from(RULES),
    st.sampled_from([None, "counts", "rnd"]),
    st.integers(0, 150),
    st.integers(1, 3),
    st.booleans(),
)
def test_the_counters_equal_a_recount_after_evictions_and_the_budget_holds(ask, check, budget, n_envs, normalizes):
    venv = DummyVecEnv([Rooms] * n_envs)
    model, taken = DQN("MlpPolicy", VecNormalize(venv) if normalizes else venv, buffer_size=48, **QUICK), []
    advising = Advising(always_three, ask=ask, check=check, budget=budget, count_limit=2, starts=100)

    def recount(local, _):
        taken.extend(local["actions"].tolist())
        return True

    model.learn(420, [advising, ConvertCallback(recount)])
    student = advising.student
    assert student.counts == Counter(row.tobytes() for row in advised_in_replay(model))
    assert (len(student.advised), student.used) == (len(advised_in_replay(model)), taken.count(3))
    assert (min(budget, 1) <= student.used <= budget, 3 in taken[:100]) == (True, False)
    assert check != "counts" or max(student.counts.values(), default=0) <= 2


@pytest.mark.parametrize("path", ["compiled", "torch"])
def test_early_and_random(path):
    def advised(**asking):
        model = DQN("MlpPolicy", Rooms(), **QUICK)
        (in_sb3s_loops(model) if path == "torch" else model).learn(400, Advising(always_three, **asking))
        assert (model._advise, model.logger.name_to_value["advice/used"] > 0) == (None, True)
        return model.replay_buffer.actions[:400, 0, 0] == 3

    assert advised(budget=70).tolist() == [True] * 70 + [False] * 330
    assert advised(ask="random", probability=0.3).mean() == pytest.approx(0.3, abs=0.07)


def test_the_count_check_asks_again_once_its_advice_has_been_evicted():
    used = [Advising(always_three, check="counts") for _ in range(2)]
    for advising, size in zip(used, (1000, 100), strict=True):
        DQN("MlpPolicy", Rooms(), buffer_size=size, **QUICK).learn(400, advising)
    assert (used[0].student.used, 36 <= used[1].student.used <= 48) == (12, True)


@pytest.mark.parametrize("asking", [{"budget": 0}, {"ask": "disagreement", "starts": 10**6, "check": "rnd"}])
def test_advice_that_is_never_given_changes_nothing(asking):
    plain = DQN("MlpPolicy", "CartPole-v1", **QUICK).learn(CALIBRATION_STEPS + 64)
    advised = DQN("MlpPolicy", "CartPole-v1", **QUICK).learn(CALIBRATION_STEPS + 64, Advising(plain, **asking))
    np.testing.assert_array_equal(flat_parameters(advised.policy), flat_parameters(plain.policy))


def lava_rows():
    seen = np.array(list(rlathlon.make("grid/LavaWorld").unwrapped.landmarks().values()))
    return Standardiser(seen[:8])(seen)


def test_novelty_starts_at_one_falls_where_it_learns_and_is_forgotten():
    rows, novelty = lava_rows(), Novelty(363, 3e-4, np.random.default_rng(0))
    assert novelty(rows).tolist() == [1] * 66
    for index in range(1500):
        novelty.learn(rows[[index % 8]])
    assert (novelty(rows[:8]).max() < 0.05, novelty(rows[8:]).min() > 0.5) == (True, True)
    for _ in range(100):
        novelty.forget(rows[:1])
    assert novelty(rows[:1])[0] > 0.1


def test_heads_agree_where_they_have_learnt():
    rows, heads = lava_rows(), Disagreement(363, 4, 5, 1e-3, np.random.default_rng(0))
    assert heads(rows).tolist() == [1] * 66
    seen, actions = rows[:8].repeat(4, 1), torch.arange(4).repeat_interleave(8)
    for step in range(400):
        heads.learn(Experience(np.arange(32) + 32 * step, seen, actions, actions.float(), torch.zeros(32), seen))
    assert (heads(rows[:8]).max() < 0.02, np.median(heads(rows[8:])) > 0.2) == (True, True)
    assert heads._online(rows[:1]).view(5, 4).mean(dim=0).tolist() == pytest.approx([0, 1, 2, 3], abs=0.1)


def test_only_our_dqn_is_advised():
    with pytest.raises(ValueError, match="only our DQN"):
        PPO("MlpPolicy", "CartPole-v1").learn(1, Advising(always_three))
