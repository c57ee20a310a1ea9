"""Our draws from a HerReplayBuffer, against its own."""

from unittest import mock

import numpy as np
import pytest
from scipy import stats
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from rlathlon import InputError
from rlathlon.algorithms import DARC, DDPG, DQN, OMPO, QRDQN, SAC, TD3, TQC, CrossQ, ParallelDDPG
from rlathlon.algorithms.buffers.hindsight import hindsight_slots
from rlathlon.algorithms.catalogue import ALGORITHMS
from rlathlon.training.params.reading import algorithm_class
from tests.helpers import flat_parameters, one_spec, study_here
from tests.user_code import Reach


def collected(strategy="future", *, normalize=False, **more):
    venv = make_vec_env(Reach, 2)
    replay = {
        "replay_buffer_class": HerReplayBuffer,
        "replay_buffer_kwargs": {"goal_selection_strategy": strategy} | more,
    }
    venv = VecNormalize(venv, clip_obs=1.5, clip_reward=0.5) if normalize else venv
    return TD3("MultiInputPolicy", venv, buffer_size=50, learning_starts=999, seed=0, **replay).learn(130)


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_slots_and_goals_are_drawn_as_sb3_draws_them(strategy):
    buffer = collected(strategy).replay_buffer
    slots, goal_slots = hindsight_slots(buffer, np.random.default_rng(0), 50_000)
    finished = np.flatnonzero(buffer.ep_length)
    assert (np.unique(slots).tolist(), len(goal_slots), len(finished) < 50) == (finished.tolist(), 40_000, True)
    assert stats.chisquare(np.bincount(slots)[finished]).pvalue > 0.01
    buffer.next_observations["achieved_goal"][..., 0] = np.arange(50).reshape(25, 2)  # so that a goal names its slot
    theirs = buffer._sample_goals(*np.divmod(slots[10_000:], 2))[:, 0].astype(int)
    counts = np.array([np.bincount(50 * slots[10_000:] + goals, minlength=2500) for goals in (goal_slots, theirs)])
    np.testing.assert_array_equal(*(counts > 0))
    assert stats.chi2_contingency(counts[:, counts[0] > 0]).pvalue > 0.01


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("copy_info_dict", [False, True])
def test_a_batch_is_sb3s_for_the_same_draws(normalize, copy_info_dict):
    model = collected(normalize=normalize, copy_info_dict=copy_info_dict)
    buffer, batches = model.replay_buffer, model._new_batches(40)
    slots, goal_slots = hindsight_slots(buffer, np.random.default_rng(0), 40)
    model._generator = np.random.default_rng(0)
    model._draw(batches, 40)
    goals = buffer.next_observations["achieved_goal"][np.divmod(goal_slots, 2)]
    with mock.patch("numpy.random.choice", return_value=np.roll(slots, 32)):
        buffer._sample_goals = lambda *_: goals
        expected = buffer.sample(40, model.get_vec_normalize_env())
    for got, wanted in zip(batches.tensors[:5], expected[:5], strict=True):
        for key in wanted if isinstance(wanted, dict) else [...]:
            np.testing.assert_allclose(got[key], wanted[key], atol=1e-5)


def test_what_is_stored_is_what_sb3_stores():
    ours = collected(normalize=True, copy_info_dict=True).replay_buffer
    with mock.patch.object(TD3, "_fits", return_value=False):
        stock = collected(normalize=True, copy_info_dict=True).replay_buffer
    for name in ("observations", "next_observations", "rewards", "dones", "timeouts", "ep_start", "ep_length"):
        np.testing.assert_equal(getattr(ours, name), getattr(stock, name))
    assert [info["cost"] for info in ours.infos.flat] == [info["cost"] for info in stock.infos.flat]


IN_ONE_DOMAIN = [DDPG, DQN, QRDQN, SAC, TD3, TQC, CrossQ, ParallelDDPG]


def test_no_learner_with_replay_is_left_out():
    """OMPO and DARC have theirs in test_two_domains_with_goals.py."""
    with_replay = {kind for kind in map(algorithm_class, ALGORITHMS) if issubclass(kind, OffPolicyAlgorithm)}
    assert with_replay == {*IN_ONE_DOMAIN, OMPO, DARC}


@pytest.mark.parametrize("kind", IN_ONE_DOMAIN)
def test_every_learner_with_replay_is_compiled_and_waits_for_an_episode(kind):
    arguments = {"learning_starts": 0, "train_freq": 1, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}, "seed": 0}
    env = Reach(is_discrete=kind in (DQN, QRDQN))
    model = kind("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, buffer_size=200, **arguments)
    before = flat_parameters(model.policy)
    assert (model.learn(120).backend, 100 < model._n_updates < 120) == ("compiled", True)
    assert (flat_parameters(model.policy) != before).any()


@pytest.mark.parametrize("resets", [True, False])
def test_an_episode_ends_where_its_environment_is_reset(resets):
    model = collected()
    buffer = model.replay_buffer
    position, under_way = buffer.pos, buffer._current_ep_start != buffer.pos
    model.learn(2, reset_num_timesteps=resets)
    assert under_way.any()
    assert buffer.timeouts[position - 1, under_way].tolist() == [resets] * under_way.sum()


def test_forgetting_replay_forgets_its_episodes():
    model = collected()
    model.forget_replay()
    buffer = model.learn(20, reset_num_timesteps=False).replay_buffer
    assert (buffer.ep_length[buffer.pos :].any(), 0 < buffer.ep_length.max() <= 8) == (False, True)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_steps": 3}, "n_steps.*no effect"),
        ({"shaping": {"scale": 10}}, "shaping.*cannot be combined with HER"),
        ({"replay_buffer_kwargs": {"n_sampled_goal": -2}}, "0 or more"),
        ({"replay_buffer_kwargs": {"goal_selection_strategy": "futur"}}, "Did you mean 'future'"),
    ],
)
def test_what_cannot_go_with_it_is_refused_in_the_plan(params, message):
    with pytest.raises(InputError, match=message):
        one_spec({"id": "tqc", "params": params}, "robotics/FetchReach")


def test_the_built_in_space_has_no_n_step_returns_for_it():
    study = {"tasks": ["robotics/FetchReach"], "algorithm": "tqc", "trials": 2, "steps": 2000}
    keys = {dimension.key for dimension in study_here(study).space.dimensions}
    assert ("tau" in keys, "n_steps" in keys) == (True, False)
