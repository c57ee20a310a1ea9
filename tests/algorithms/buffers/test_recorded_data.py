"""Preloading, and training offline."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env

from rlathlon.algorithms import DDPG, DQN, SAC, TD3
from rlathlon.algorithms.buffers.experience import Episode
from rlathlon.algorithms.buffers.replay import torch_batch
from tests.helpers import Noise, box, flat_parameters, in_sb3s_loops, relative_error


def quick():
    return {"batch_size": 16, "seed": 0, "buffer_size": 500, "policy_kwargs": {"net_arch": [16]}}  # SAC adds to it


class Untouchable(Noise):
    def step(self, action):
        raise AssertionError("offline, nothing steps")


def counting(tag, length, ending):
    """Its observations are its tag and the step. It pays 1 for each."""
    last = np.arange(length) == length - 1
    seen = np.float32([[tag, step] for step in range(length + 1)])
    return Episode(
        seen, np.full((length, 1), 1.0), np.ones(length), last & (ending == "ends"), last & (ending == "limit")
    )


@given(
    st.lists(st.tuples(st.integers(1, 6), st.sampled_from(["ends", "limit", "stops"])), min_size=1, max_size=5),
    st.integers(1, 3),
)
@settings(max_examples=15)
def test_preloaded_returns_stay_within_their_episodes_and_bootstrap_unless_those_terminated(shapes, n_envs):
    model = TD3(
        "MlpPolicy", make_vec_env(lambda: Noise(box(2, high=9), box(1)), n_envs), n_steps=3, gamma=0.5, **quick()
    )
    model.preload([counting(tag, *shape) for tag, shape in enumerate(shapes)])
    batch = torch_batch(model.replay_buffer, None, np.arange(model.replay_buffer.size() * n_envs))
    assert {tuple(row) for row in batch.observations.tolist()} == {
        (tag, at) for tag, (length, _) in enumerate(shapes) for at in range(length)
    }
    assert batch.actions.unique().tolist() == [0.5]
    for (tag, start), (same_tag, end), reward, discount in zip(
        *(part.tolist() for part in (batch[0], batch[2], batch.rewards, model._discounts(batch))), strict=True
    ):
        has_ended = shapes[int(tag)] == (end, "ends")
        assert (same_tag, reward, discount) == (
            tag,
            [2 - 2 * 0.5 ** (end - start)],
            [0.5 ** (end - start) * (not has_ended)],
        )


@pytest.mark.parametrize("path", ["compiled", "torch"])
@pytest.mark.parametrize(
    ("algorithm", "more"), [(DQN, {"prioritized_replay": True}), (DDPG, {}), (TD3, {"bc_alpha": 2.5}), (SAC, {})]
)
def test_offline_it_learns_without_a_step(algorithm, more, path):
    model = algorithm(
        "MlpPolicy", Untouchable(box(2), gym.spaces.Discrete(2) if algorithm is DQN else box(1)), **quick(), **more
    )
    data = counting(0, 20, "ends")
    model.preload([data._replace(actions=np.ones(20, int)) if algorithm is DQN else data], offline=True)
    before = flat_parameters((in_sb3s_loops(model) if path == "torch" else model).policy)
    assert (model.learn(24)._n_updates, model.replay_buffer.size()) == (6 if algorithm is DQN else 24, 20)
    assert (flat_parameters(model.policy) != before).any()
    model.save("model")
    assert not algorithm.load("model").offline


def test_the_kernels_of_td3_bc_match_autograd(monkeypatch):
    generator = np.random.default_rng(0)
    episode = Episode(
        generator.normal(size=(17, 3)), generator.uniform(-2, 2, (16, 2)), generator.normal(size=16), *np.zeros((2, 16))
    )
    models = [
        TD3("MlpPolicy", Noise(box(3), box(2)), bc_alpha=alpha, target_policy_noise=0, **quick())
        for alpha in (2.5, 2.5, 0.1)
    ]
    monkeypatch.setattr("rlathlon.algorithms.buffers.hindsight.uniform_slots", lambda *_: np.arange(16))
    monkeypatch.setattr(ReplayBuffer, "sample", lambda buffer, *_, **__: buffer._get_samples(np.arange(16)))
    start = flat_parameters(models[0].policy)
    for model in (models[0], in_sb3s_loops(models[1]), models[2]):
        model.preload([episode], offline=True)
        model.learn(10)
    ours, torchs, other = (flat_parameters(model.policy) - start for model in models)
    assert (models[0].backend, relative_error(ours, torchs) < 1e-3, relative_error(other, torchs) > 0.1) == (
        "compiled",
        True,
        True,
    )
    assert models[0].logger.name_to_value["train/actor_loss"] == pytest.approx(
        models[1].logger.name_to_value["train/actor_loss"], rel=1e-3
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": np.zeros((4, 3))}, r"observations are \(3,\)"),
        ({"actions": np.zeros((3, 2))}, "actions do not lie"),
        ({"rewards": np.full(3, np.nan)}, "NaN"),
        (counting(0, 501, "ends")._asdict(), "raise buffer_size"),
    ],
)
def test_data_that_does_not_fit(change, message):
    with pytest.raises(ValueError, match=message):
        TD3("MlpPolicy", Noise(box(2), box(1)), **quick()).preload([counting(0, 3, "ends")._replace(**change)])
