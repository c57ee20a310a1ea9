import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.utils import LinearSchedule

from rlathlon.algorithms import DARC
from tests.helpers import Gaussian, Noise, Tagged, box, flat_parameters, on_the_torch_path, relative_error

QUICK = {"batch_size": 16, "learning_starts": 20, "gradient_steps": 1, "buffer_size": 5000, "seed": 0}


def quick(env, source, **changes):
    return DARC("MlpPolicy", env, source_env=source, **{"policy_kwargs": {"net_arch": [8]}} | QUICK | changes)


@pytest.mark.parametrize("shift", [1.0, 0.0])
def test_the_correction_is_the_log_ratio_of_the_dynamics(shift):
    """The target starts elsewhere, which is no part of its dynamics: the first classifier must take that away."""
    arguments = {"classifier_noise": 0, "source_ratio": 1, "learning_starts": 12_000, "buffer_size": 12_000}
    model = quick(Gaussian(shift, start=0.7), Gaussian(0), learning_rate=LinearSchedule(5e-3, 0, 1), **arguments).learn(
        12_000
    )
    for progress in np.linspace(1, 0.05, 10):
        model._current_progress_remaining = progress
        model.train(100, 256)
    states, moves = np.random.default_rng(0).uniform(-1, 1.5, (2, 500, 1))
    found = model.reward_correction(states, np.zeros_like(states), states + moves)
    assert np.sqrt(np.mean((found - (shift * moves[:, 0] - shift**2 / 2)) ** 2)) < 0.08


@settings(max_examples=10)
@given(st.integers(1, 12), st.integers(1, 4), st.lists(st.integers(1, 40), max_size=2), st.integers(1, 40))
def test_a_compiled_update_is_torchs(states, actions, widths, size):
    networks = {"net_arch": [4], "classifier_arch": widths}
    ours, reference = (
        quick(Noise(box(states), box(actions)), Noise(box(states), box(actions)), policy_kwargs=networks).learn(20)
        for _ in range(2)
    )
    for model in (ours, on_the_torch_path(reference)):
        model.train(1, size)
    assert ours.backend == "compiled"
    assert dict(ours.logger.name_to_value) == pytest.approx(dict(reference.logger.name_to_value), rel=1e-4, abs=1e-5)
    gradients = ([w.grad.flatten() for w in model.policy.classifiers.parameters()] for model in (ours, reference))
    assert relative_error(*map(torch.cat, gradients)) < 1e-4


@pytest.mark.parametrize("path", ["compiled", "torch"])
@pytest.mark.parametrize(
    ("arguments", "reward"), [({}, -1 + 7), ({"correction_weight": 2}, -1 + 14), ({"correction_starts": 99}, -1)]
)
def test_sac_learns_from_the_sources_corrected_rewards_alone(path, arguments, reward):
    model = quick(Tagged(1.0, 10, ends=False), Tagged(-1.0, 1, ends=True), source_ratio=3, **arguments).learn(20)
    assert (model.replay_buffer.pos, model.source_buffer.pos, model.source_steps) == (20, 60, 60)
    with torch.no_grad():
        for network in (model.critic, model.policy.classifiers):
            for weight in network.parameters():
                weight.zero_()
        model.policy.classifiers.evidence[-1].bias[1] = 7
    (model if path == "compiled" else on_the_torch_path(model)).train(1, 16)
    assert (model.backend, model.logger.name_to_value["train/critic_loss"]) == (
        path,
        pytest.approx(reward**2, rel=1e-3),
    )


def test_a_saved_model_goes_on_with_both_buffers():
    model = quick("Pendulum-v1", "Pendulum-v1").learn(30)
    model.save("model"), model.save_replay_buffer("replay")
    loaded = DARC.load("model", gym.make("Pendulum-v1"), source_env=gym.make("Pendulum-v1"))
    loaded.load_replay_buffer("replay")
    torch.testing.assert_close(loaded.get_parameters(), model.get_parameters(), rtol=0, atol=0)
    seen = []
    loaded.learn(5, lambda *_: seen.append(loaded.num_timesteps) or True, reset_num_timesteps=False)
    assert (seen, loaded.source_buffer.pos, loaded._n_updates) == ([31, 32, 33, 34, 35], 350, 15)
    assert (flat_parameters(loaded.policy.classifiers) != flat_parameters(model.policy.classifiers)).any()


def test_it_needs_a_source():
    with pytest.raises(ValueError, match="give source_env="):
        quick("Pendulum-v1", None).learn(1)
