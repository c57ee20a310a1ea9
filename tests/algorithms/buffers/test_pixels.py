import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

import rlathlon
from rlathlon.algorithms import DDPG, DQN, SmallCNN
from rlathlon.algorithms.buffers.frame_replay import shift_images
from tests.helpers import Noise, advance_here, box, flat_parameters, one_spec, saved_weights

SMALL_CNN = {"features_extractor_class": SmallCNN, "net_arch": [8]}


def images(*shape):
    return box(*shape, dtype=np.uint8, low=0, high=255)


@given(
    st.sampled_from([1, 3]), st.integers(1, 4), st.integers(1, 3), st.sampled_from([1, 3]), st.sampled_from([48, 1000])
)
def test_frame_replay_gives_what_sb3s_gives(channels, stack, n_envs, n_steps, size):
    samples = []
    for algorithm in (DQN, sb3.DQN):
        venv = VecFrameStack(
            make_vec_env(lambda: Noise(images(14, 15, channels), gym.spaces.Discrete(3)), n_envs), stack
        )
        arguments = {"buffer_size": size, "n_steps": n_steps, "learning_starts": 1000, "policy_kwargs": dict(SMALL_CNN)}
        buffer = algorithm("CnnPolicy", venv, seed=0, **arguments).learn(120).replay_buffer
        np.random.seed(0)
        samples.append(tuple(pickle.loads(pickle.dumps(buffer)).sample(200)))
    torch.testing.assert_close(*samples, rtol=0, atol=0)


def test_replay_keeps_each_atari_frame_once():
    venv = rlathlon.make_vec("atari/Pong", 2, 0, max_episode_steps=200)
    buffer = DQN("CnnPolicy", venv, buffer_size=500, learning_starts=10**6).learn(1500).replay_buffer
    frames = len(pickle.dumps([buffer.observations, buffer.next_observations])) / (84 * 84)
    assert 400 < frames < 520  # whole stacks would be 4,000


def test_a_shift_is_a_crop_of_the_edge_padded_image():
    batch = torch.randint(0, 255, (300, 2, 6, 7), dtype=torch.uint8)
    shifted, offsets = shift_images(batch, 2, np.random.default_rng(0)), set()
    for image, result in zip(batch.numpy(), shifted.numpy(), strict=True):
        padded = np.pad(image, ((0, 0), (2, 2), (2, 2)), mode="edge")
        [offset] = [(y, x) for y in range(5) for x in range(5) if (padded[:, y : y + 6, x : x + 7] == result).all()]
        offsets.add(offset)
    assert len(offsets) == 25


@pytest.mark.parametrize(
    ("algorithm", "action_space", "options"),
    [
        (DQN, gym.spaces.Discrete(2), {}),
        (DQN, gym.spaces.Discrete(2), {"prioritized_replay": True}),
        (DDPG, box(1), {}),
    ],
)
@pytest.mark.parametrize("in_a_dict", [False, True])
def test_shifted_images_reach_the_networks(algorithm, action_space, options, in_a_dict):
    def trained(pad):
        space = gym.spaces.Dict(image=images(1, 36, 36), state=box(2)) if in_a_dict else images(1, 16, 16)
        arguments = {
            "learning_starts": 16,
            "batch_size": 8,
            "policy_kwargs": {"net_arch": [8]} if in_a_dict else dict(SMALL_CNN),
        }
        policy, env = "MultiInputPolicy" if in_a_dict else "CnnPolicy", Noise(space, copy.deepcopy(action_space))
        return flat_parameters(
            algorithm(policy, env, seed=0, buffer_size=99, random_shift=pad, **arguments, **options).learn(20).policy
        )

    plain = trained(0)
    np.testing.assert_array_equal(plain, trained(0))
    assert (plain != trained(2)).any()


@pytest.mark.parametrize(("shape", "convolutions"), [((4, 84, 84), 3), ((7, 10, 10), 1), ((3, 64, 96), 3)])
def test_the_small_encoder_fits_any_image(shape, convolutions):
    encoder = SmallCNN(images(*shape), features_dim=50)
    assert encoder(torch.rand(2, *shape)).shape == (2, 50)
    assert sum(isinstance(module, torch.nn.Conv2d) for module in encoder.modules()) == convolutions


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("a2c", {"n_envs": 2}),
        ("trpo", {"n_envs": 2, "n_steps": 16, "batch_size": 32, "cg_max_steps": 2}),
        ("dqn", {"learning_starts": 32}),
    ],
)
def test_cnn_presets_train_on_atari(algorithm, params, store):
    spec = one_spec({"id": algorithm, "params": params}, {"id": "atari/Pong", "options": {"max_episode_steps": 20}}, 64)
    assert advance_here(spec, store, until=1)[-1].kind == "paused"
    untrained = saved_weights(store.run(spec.id).best.model)
    assert advance_here(spec, store)[-1].kind == "done"
    trained = saved_weights(store.run(spec.id).final.model)
    assert any(trained[name] != untrained[name] for name in trained if "cnn.0.weight" in name)
