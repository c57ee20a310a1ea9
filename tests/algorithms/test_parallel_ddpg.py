"""Its switches, with the actor in the learner's process."""

import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from torch import nn

from rlathlon import Mirror
from rlathlon.algorithms import ParallelDDPG
from rlathlon.algorithms.actors.actor_copy import ActorCopy, weights_of
from rlathlon.algorithms.actors.exploration import Explorer, Noise, Order, calibrate
from rlathlon.algorithms.actors.shared_weights import SharedWeights
from tests import helpers
from tests.helpers import box, flat_parameters, in_sb3s_loops, relative_error
from tests.slider import Slider

QUICK = {"batch_size": 16, "learning_starts": 20, "buffer_size": 5000, "seed": 0, "test_episodes": 0}
EXPLORE = Order(annealed=0.0, is_random=False, score_to_beat=np.inf)


def quick(env=None, policy="MlpPolicy", **changes):
    return ParallelDDPG(policy, env or Slider(), **{"policy_kwargs": {"net_arch": [16]}} | QUICK | changes)


def final_distance(model, start):
    observation, _ = (env := Slider((start, start))).reset()
    for _ in range(10):
        observation, *_ = env.step(model.predict(observation)[0])
    return abs(observation[0])


def test_it_learns_the_side_that_it_has_seen_only_in_the_mirror():
    noise = {"ou_sigma": 0.1, "ou_dt": 1.0, "ou_theta": 0.5, "param_noise_prob": 0.3, "learning_starts": 300}
    learning = {"gamma": 0.8, "tau": 0.05, "learning_rate": LinearSchedule(3e-3, 0, 1), "batch_size": 64}
    networks = {"layer_norm": True, "policy_kwargs": {"net_arch": [16, 16]}}
    model = quick(Slider((0.5, 2)), mirror=True, **noise, **learning, **networks).learn(2000)
    assert model.replay_buffer.observations[:, 0, 0].min() > -1.2
    assert max(final_distance(model, 1.8), final_distance(model, -1.8)) < 0.15


@pytest.mark.parametrize("normalize_inputs", [False, True])
def test_a_mirrored_and_scaled_update_is_torchs(normalize_inputs, monkeypatch):
    """Against SB3's own `train`, on a batch that the test doubles by hand."""
    arguments = {"layer_norm": True, "normalize_inputs": normalize_inputs, "gradient_steps": 0}
    models = [quick(mirror=True, reward_scale=7, **arguments).learn(60) for _ in range(3)]
    compiled, in_torch, by_hand = models[0], *map(in_sb3s_loops, models[1:])
    slots = np.arange(3, 51, 3)
    monkeypatch.setattr("rlathlon.algorithms.buffers.hindsight.uniform_slots", lambda *_: slots)
    monkeypatch.setattr(ReplayBuffer, "sample", lambda buffer, *_, **__: buffer._get_samples(slots))
    plain, flip = by_hand.replay_buffer.sample(16), torch.tensor([-1.0, 1.0])
    doubled = plain._replace(
        observations=torch.cat([plain.observations, plain.observations * flip]),
        next_observations=torch.cat([plain.next_observations, plain.next_observations * flip]),
        actions=torch.cat([plain.actions, plain.actions.flip(1)]),
        rewards=7 * plain.rewards.repeat(2, 1),
        dones=plain.dones.repeat(2, 1),
    )
    by_hand.replay_buffer.sample, by_hand.train = lambda *_, **__: doubled, partial(sb3.TD3.train, by_hand)
    start = flat_parameters(by_hand.policy)
    for model in models:
        model.train(3, 16)
    assert compiled.backend == "compiled"
    for model in (compiled, in_torch):
        assert relative_error(flat_parameters(model.policy) - start, flat_parameters(by_hand.policy) - start) < 1e-3
        losses = [each.logger.name_to_value["train/critic_loss"] for each in (model, by_hand)]
        assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_the_reward_scale_reaches_neither_replay_nor_scores():
    model = quick(reward_scale=100, test_episodes=1).learn(50)
    buffer = model.replay_buffer
    np.testing.assert_allclose(buffer.rewards[:50, 0], -abs(buffer.next_observations[:50, 0, 0]), rtol=1e-5)
    scores = [episode["r"] for episode in model.ep_info_buffer]
    np.testing.assert_allclose(scores, buffer.rewards[:50].reshape(5, 10).sum(axis=1), rtol=1e-4)


def test_the_noise_has_the_moments_of_its_process():
    """For x' = (1 - theta dt) x + sigma sqrt(dt) e. Half annealed, sigma is 0.03."""
    actor = quick().actor
    explorer = Explorer(ActorCopy(actor), Noise(0.05, 0.01, theta=0.5, dt=0.4, parameter_share=0), seed=0)
    explorer.begin(Order(0.5, is_random=False, score_to_beat=0), np.zeros_like(weights_of(actor)))
    noise = np.concatenate([explorer.act(np.zeros((1, 2), np.float32)) for _ in range(20_000)])
    assert noise.std(axis=0) == pytest.approx([0.03 * np.sqrt(0.4 / (1 - 0.8**2))] * 2, rel=0.04)
    assert np.corrcoef(noise[1:, 0], noise[:-1, 0])[0, 1] == pytest.approx(0.8, abs=0.02)
    assert abs(np.corrcoef(noise.T)[0, 1]) < 0.05


@given(st.floats(0.01, 0.6), st.integers(0, 1000), st.sampled_from([nn.ELU, nn.SiLU]))
def test_parameter_noise_moves_the_actions_by_sigma(sigma, seed, activation):
    model = quick(layer_norm=True, policy_kwargs={"net_arch": [16], "activation_fn": activation})
    explorer = Explorer(ActorCopy(model.actor), Noise(sigma, sigma, 0.1, 0.01, parameter_share=1), seed)
    states = np.random.default_rng(seed).normal(size=(20, 1, 2)).astype(np.float32)
    for _ in range(2):  # the first episode has nothing to calibrate on
        explorer.begin(EXPLORE, weights_of(model.actor))
        actions = np.concatenate([explorer.act(state) for state in states])
        explorer.end()
    plain = model.actor(torch.tensor(states[:, 0])).detach().numpy()
    assert np.sqrt(np.mean((actions - plain) ** 2)) == pytest.approx(sigma, abs=1.1e-3)
    noisy, norm = explorer.actor._actor.mu, next(i for i, x in enumerate(model.actor.mu) if isinstance(x, nn.LayerNorm))
    torch.testing.assert_close(noisy[norm].state_dict(), model.actor.mu[norm].state_dict(), rtol=0, atol=0)


def test_calibration_ends_where_no_scale_is_enough():
    assert calibrate(lambda scale: min(scale, 0.1), target=0.5) == 100


def test_each_episode_chooses_its_noise():
    model, kinds = quick(param_noise_prob=0.3, gradient_steps=0, learning_starts=0), []

    def note(local, _):
        kinds.extend([local["summary"].parameter_scale > 0] if local["summary"] else [])
        return True

    model.learn(3000, note)
    assert np.mean(kinds) == pytest.approx(0.3, abs=0.08)


def test_each_actor_draws_its_own_noise_once():
    ranges = {"n_actors": 40, "ou_sigma": [0.05, 0.5], "ou_dt": (0.002, 0.02), "param_noise_prob": [0.1, 0.4]}
    noises = quick(**ranges).actor_noises
    assert noises == quick(**ranges).actor_noises != quick(seed=1, **ranges).actor_noises
    for field, (low, high) in {"sigma": (0.05, 0.5), "dt": (0.002, 0.02), "parameter_share": (0.1, 0.4)}.items():
        drawn = [getattr(noise, field) for noise in noises]
        assert low <= min(drawn) < low + (high - low) / 4 < high - (high - low) / 4 < max(drawn) <= high
    assert {noise.theta for noise in noises} == {0.1}


def test_noise_and_both_rates_fall():
    rates = {"actor_learning_rate": LinearSchedule(1e-3, 0, 1), "critic_learning_rate": LinearSchedule(4e-3, 2e-3, 1)}
    model, seen = quick(ou_sigma=0.5, ou_final_sigma=0.1, ou_anneal_fraction=0.5, **rates), {}

    def note(*_):
        rates = [network.optimizer.param_groups[0]["lr"] for network in (model.actor, model.critic)]
        seen[model.num_timesteps - 1] = [model._explorer.sigma, *rates]
        return True

    model.learn(200, note)
    assert seen[50] == pytest.approx([0.3, 7.5e-4, 3.5e-3])
    assert seen[150] == pytest.approx([0.1, 2.5e-4, 2.5e-3])


@pytest.mark.parametrize(
    ("arguments", "updates"),
    [
        ({}, 80),
        ({"gradient_steps": 3, "train_freq": 4}, 60),
        ({"gradient_steps": -1, "train_freq": 5}, 80),
        ({"gradient_steps": 4, "max_updates_per_step": 0.5}, 40),
    ],
)
def test_the_ratio_of_updates_to_steps(arguments, updates):
    assert quick(**arguments).learn(100)._n_updates == updates


def test_the_evaluator_keeps_the_best_weights():
    model, tests = quick(test_episodes=2, test_every=30, learning_rate=0.05), []
    judge = model._judge
    model._judge = lambda candidate, score: (tests.append((score, candidate.step)), judge(candidate, score))
    model.learn(400)
    assert (model.best_score, model.best_step) == max(tests) != tests[-1]
    latest = flat_parameters(model.actor)
    with model.using_best(), model._team(model._factory()) as team:
        assert team.tester.score(weights_of(model.actor)) == model.best_score
    np.testing.assert_array_equal(flat_parameters(model.actor), latest)


def test_the_simulator_is_rebuilt():
    ages = []
    quick(rebuild_every=3).learn(80, lambda local, _: ages.append(local["infos"][0]["episodes"]) or True)
    assert ages[9::10] == [1, 2, 3, 1, 2, 3, 1, 2]


@pytest.mark.parametrize(
    ("env", "policy"),
    [
        (
            lambda: helpers.Noise(gym.spaces.Dict({"a": box(2), "b": gym.spaces.Discrete(3)}), box(2)),
            "MultiInputPolicy",
        ),
        (lambda: helpers.Noise(box(36, 36, 1, dtype=np.uint8, low=0, high=255), box(1, low=0, high=3)), "CnnPolicy"),
        (lambda: VecFrameStack(make_vec_env(Slider), 3), "MlpPolicy"),
    ],
)
def test_other_observations(env, policy):
    model = quick(env(), policy, param_noise_prob=1.0, test_episodes=1, test_every=20, rebuild_every=2, train_freq=8)
    before = flat_parameters(model.actor)
    assert model.learn(64).best_score is not None
    assert (flat_parameters(model.actor) != before).any()


def test_a_saved_model_goes_on_and_stock_sb3_opens_it():
    model = quick(mirror=True, test_episodes=1, test_every=20, ou_sigma=[0.1, 0.3]).learn(60)
    model.save("model")
    loaded = ParallelDDPG.load("model", Slider())
    assert (loaded.actor_noises, loaded.best_score) == (model.actor_noises, model.best_score)
    assert loaded.learn(30, reset_num_timesteps=False)._n_updates == 70
    code = """
import sys, warnings
sys.modules["rlathlon"] = None
import stable_baselines3
warnings.simplefilter("error", UserWarning)
print(stable_baselines3.DDPG.load("model").predict([0.5, 0])[0].tolist())
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.strip() == str(model.predict([0.5, 0])[0].tolist()), result.stderr


def test_a_reader_never_gets_half_of_a_write(tmp_path, monkeypatch):
    writer = SharedWeights.create(tmp_path / "weights", np.zeros(100))
    writer._memory[-8:] = np.ones(1).tobytes()
    monkeypatch.setattr("time.sleep", lambda _: writer.write(np.ones(100)))
    np.testing.assert_array_equal(SharedWeights(tmp_path / "weights").read(), np.ones(100))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "Pendulum-v1", "mirror": True}, "declares a symmetry"),
        ({"env": gym.wrappers.RescaleAction(Slider(), np.float32(-1), np.float32(1)), "mirror": True}, "RescaleAction"),
        ({"env": VecFrameStack(make_vec_env(Slider), 2), "mirror": True}, "for 2 values"),
        ({"env": make_vec_env(Slider, 2)}, "n_actors sets"),
        ({"env": VecNormalize(make_vec_env(Slider))}, "use normalize_inputs"),
        ({"action_noise": NormalActionNoise(np.zeros(2), np.ones(2))}, "use ou_sigma"),
        ({"ou_sigma": [0.3, 0.1]}, "lowest first"),
        ({"param_noise_prob": 30}, "between 0 and 1"),
        ({"reward_scale": np.nan}, "finite"),
        ({"n_actors": 2, "in_process": True}, "one actor only"),
    ],
)
def test_what_cannot_work_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        quick(**arguments)


@pytest.mark.parametrize("arguments", [([0, 0],), ([1, 2, 0],), ([1, 0], [1, -1]), ([0], [2])])
def test_a_mirror_must_undo_itself(arguments):
    with pytest.raises(ValueError, match="a Mirror"):
        Mirror(*arguments)
