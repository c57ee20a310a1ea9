"""OMPO and DARC on goal tasks. The oracles are SB3's HerReplayBuffer and each domain's own `compute_reward`."""

import copy
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from rlathlon.algorithms import DARC, OMPO
from rlathlon.algorithms.buffers import hindsight
from tests.helpers import flat_parameters, in_sb3s_loops, on_the_torch_path
from tests.user_code import Reach

QUICK = {"batch_size": 16, "learning_starts": 20, "gradient_steps": 1, "buffer_size": 500, "seed": 0}
QUICK |= {"policy_kwargs": {"net_arch": [8]}, "replay_buffer_class": HerReplayBuffer}
QUICK |= {"source_unit": "step", "source_ratio": 3}
DISCRIMINATOR = {"local_buffer_size": 20, "discriminator_rounds": 2, "discriminator_steps": 2, "initial_resets": 8}
both_learners = pytest.mark.parametrize("kind", [OMPO, DARC])


class SourceReach(Reach):
    """Its observations and its rewards give it away."""

    def compute_reward(self, achieved, desired, infos):
        return 100 + super().compute_reward(achieved, desired, infos)

    def _seen(self):
        return super()._seen() | {"observation": np.float32([8])}


def quick(kind, *, n_envs=2, normalize=False, **changes):
    target = make_vec_env(Reach, n_envs)
    arguments = {"source_env": make_vec_env(SourceReach, n_envs)} | copy.deepcopy(QUICK) | changes
    target = VecNormalize(target, clip_obs=1.5) if normalize else target
    return kind("MultiInputPolicy", target, **(DISCRIMINATOR if kind is OMPO else {}) | arguments)


def drawn(model, size):
    batches = model._new_batches(size)
    model._draw(batches, size)
    return batches.tensors


def assert_whole_episodes(buffer):
    """Each step of an episode begins where the one before has ended, and aims at the same goal."""
    for env in range(buffer.n_envs):
        rows = np.flatnonzero((buffer.ep_length[:, env] > 0) & (buffer.dones[:, env] == 0))
        following = (rows + 1) % buffer.buffer_size
        assert len(rows)
        np.testing.assert_array_equal(buffer.ep_start[following, env], buffer.ep_start[rows, env])
        for key, seen in buffer.observations.items():
            np.testing.assert_array_equal(seen[following, env], buffer.next_observations[key][rows, env])


@both_learners
@pytest.mark.parametrize("normalize", [False, True])
def test_each_domains_rows_are_those_that_sb3_samples_from_its_buffer(kind, normalize, monkeypatch):
    replay = {"n_sampled_goal": 3, "goal_selection_strategy": "final", "copy_info_dict": True}
    model = quick(kind, normalize=normalize, replay_buffer_kwargs=replay, learning_starts=999).learn(60)
    draws, draw = [], hindsight.hindsight_slots

    def noted(buffer, *arguments):
        draws.append((buffer, *draw(buffer, *arguments)))
        return draws[-1][1:]

    monkeypatch.setattr(hindsight, "hindsight_slots", noted)
    batch, start = drawn(model, 64), 0
    assert {buffer for buffer, _, _ in draws} == {model.replay_buffer, model.source_buffer}
    for buffer, slots, goal_slots in draws:
        assert len(goal_slots) == 3 * len(slots) // 4
        with mock.patch("numpy.random.choice", return_value=np.roll(slots, len(goal_slots))):
            expected = buffer.sample(len(slots), model.get_vec_normalize_env())
        for got, wanted in zip(batch[:5], expected[:5], strict=True):
            for key in wanted if isinstance(wanted, dict) else [...]:
                np.testing.assert_allclose(got[key][start : start + len(slots)], wanted[key], atol=1e-4)
        start += len(slots)
    assert start == len(batch.rewards)


@pytest.mark.parametrize(("kind", "share"), [(OMPO, 0.75), (DARC, 0.5)])
def test_each_domain_rewards_its_own_rows_and_gives_its_share(kind, share):
    model = quick(kind, learning_starts=999, buffer_size=100).learn(140)  # both buffers have wrapped
    for buffer in (model.replay_buffer, model.source_buffer):
        assert_whole_episodes(buffer)
    batch = drawn(model, 4000)
    in_source, after = batch.observations["observation"] == 8, batch.next_observations
    costs = 100 * in_source - (after["achieved_goal"] - after["desired_goal"]).abs() - batch.rewards
    assert in_source.float().mean() == pytest.approx(share, abs=0.02)
    assert -1e-4 < costs.min() < costs.max() < 1 + 1e-4
    for domain in (in_source, ~in_source):  # without `copy_info_dict`, a relabelled row has no cost
        assert (costs[domain].abs() < 1e-4).float().mean() == pytest.approx(0.8, abs=0.01)


@both_learners
@pytest.mark.parametrize("changes", [{"source_unit": "episode", "n_envs": 1}, {"replay_buffer_class": None}])
@pytest.mark.long
def test_it_waits_for_episodes_and_trains_on_either_path(kind, changes):
    model = quick(kind, learning_starts=0, **changes)
    before = flat_parameters(model.policy)
    assert (model.learn(50).backend, 20 < model._n_updates < 50) == ("compiled", True)
    assert (flat_parameters(model.policy) != before).any()
    assert (model.source_buffer is None) == (kind is OMPO and "replay_buffer_class" in changes)
    assert on_the_torch_path(model).learn(10, reset_num_timesteps=False).backend == "torch"


@both_learners
@pytest.mark.long
def test_it_trains_in_sb3s_loops_too(kind):
    model = in_sb3s_loops(quick(kind, normalize=True)).learn(40)
    assert (model.backend, model._n_updates) == ("torch", 10)
    assert_whole_episodes(model.replay_buffer), assert_whole_episodes(model.source_buffer)


def test_ompo_takes_hindsight_without_a_source_and_keeps_the_real_goals_of_its_start_states():
    model = quick(OMPO, source_env=None).learn(60)
    assert (model.backend, model.source_buffer, model._n_updates) == ("compiled", None, 20)
    starts = drawn(model, 50).start_observations
    assert set(starts["desired_goal"].flatten().tolist()) <= set(model._starts["desired_goal"].flatten().tolist())
    torch.testing.assert_close(starts["observation"], 2 * starts["achieved_goal"])


def test_ompos_discriminator_meets_the_past_of_both_domains():
    model = quick(OMPO, learning_starts=999, local_buffer_size=200).learn(200)
    model._train_discriminator()
    recent, past = model._discriminator_tape(200)[1]
    assert ((recent[:, 1] == 8).mean(), (past[:, 1] == 8).mean()) == (0, pytest.approx(0.75, abs=0.1))


def test_darcs_correction_does_not_depend_on_the_goal():
    model, seen = quick(DARC), {key: [[0.1], [0.1], [0.1]] for key in Reach.observation_space}
    seen |= {"desired_goal": [[0.1], [5.0], [0.1]], "observation": [[0.1], [0.1], [5.0]]}
    usual, other_goal, other_state = model.reward_correction(seen, np.zeros((3, 1)), seen)
    assert usual == pytest.approx(other_goal, abs=1e-6) != other_state


@both_learners
def test_an_episode_that_a_reset_cuts_off_lends_no_goals_to_the_next(kind):
    model = quick(kind, learning_starts=999).learn(22).learn(22).learn(22)
    for buffer in (model.replay_buffer, model.source_buffer):
        assert_whole_episodes(buffer)


@both_learners
@pytest.mark.long
def test_a_saved_model_goes_on_with_both_buffers(kind):
    model = quick(kind).learn(30)
    model.save("model"), model.save_replay_buffer("replay")
    loaded = kind.load("model", make_vec_env(Reach, 2))
    loaded.load_replay_buffer("replay", truncate_last_traj=False)
    loaded.set_source_env(make_vec_env(SourceReach, 2))
    loaded.learn(20, reset_num_timesteps=False)
    assert (loaded.source_buffer.pos, loaded.source_buffer.env, loaded._n_updates) == (75, loaded.source_env, 15)
    assert_whole_episodes(loaded.source_buffer)
    model.policy.save("policy")
    assert flat_parameters(type(model.policy).load("policy")).tolist() == flat_parameters(model.policy).tolist()


class Fly(gym.Env):
    """A point in a cube, which chance seldom takes to its goal. A good policy scores -4, and staying put -20."""

    observation_space = gym.spaces.Dict(dict.fromkeys(Reach.observation_space, gym.spaces.Box(-1, 1, (3,))))
    action_space = gym.spaces.Box(-1, 1, (3,))

    def __init__(self, speed):
        self._speed = speed

    def compute_reward(self, achieved, desired, infos):
        return -np.float32(np.linalg.norm(achieved - desired, axis=-1) > 0.15)

    def _seen(self):
        return {"observation": self._place, "achieved_goal": self._place, "desired_goal": self._goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place, self._goal = self.np_random.uniform(-0.9, 0.9, (2, 3)).astype(np.float32)
        return self._seen(), {}

    def step(self, action):
        self._place = np.clip(self._place + self._speed * action, -1, 1)
        return self._seen(), float(self.compute_reward(self._place, self._goal, {})), False, False, {}


@both_learners
@pytest.mark.long
def test_it_learns_a_sparse_task_with_hindsight_and_not_without(kind):
    def score(buffer):
        target, source = (gym.wrappers.TimeLimit(Fly(speed), 20) for speed in (0.2, 0.25))
        arguments = {"gamma": 0.9, "learning_rate": 2e-3, "learning_starts": 200, "gradient_steps": 2, "seed": 0}
        arguments |= {"batch_size": 64, "buffer_size": 20_000, "policy_kwargs": {"net_arch": [64, 64]}}
        model = kind(
            "MultiInputPolicy", target, source_env=source, source_ratio=2, replay_buffer_class=buffer, **arguments
        )
        return evaluate_policy(model.learn(3000), model.env, 30)[0]

    assert (score(HerReplayBuffer) > -7, score(None) < -14) == (True, True)


def test_the_sources_buffer_gets_the_replay_arguments():
    arguments = {"replay_buffer_kwargs": {"handle_timeout_termination": False}, "buffer_size": 10}
    assert not DARC("MlpPolicy", "Pendulum-v1", **arguments).source_buffer.handle_timeout_termination


@both_learners
def test_what_cannot_work_is_refused(kind):
    with pytest.raises(ValueError, match="remove NStepReplayBuffer"):
        kind("MlpPolicy", "Pendulum-v1", replay_buffer_class=NStepReplayBuffer, buffer_size=10)
    env = Reach()
    env.observation_space = gym.spaces.Dict(dict(Reach.observation_space) | {"observation": gym.spaces.Discrete(3)})
    with pytest.raises(ValueError, match="or a Dict of them"):
        kind("MultiInputPolicy", env)
