"""Stock SB3 goes through a run beside ours, on a real task with its preset and the same random numbers.

Rounding errors compound, so stock is given our trained weights again after each comparison.
"""

import copy
from unittest import mock

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib.common.utils import conjugate_gradient_solver
from stable_baselines3.common.env_util import make_vec_env

from rlathlon.algorithms import DQN, TRPO
from rlathlon.algorithms.trpo import conjugate_gradient
from rlathlon.suites.presets import find_preset
from tests.helpers import Recording, flat_parameters, relative_error


def started(algorithm, venv, steps, settings):
    """The model, and the callback that its `collect_rollouts` takes."""
    model = algorithm("MlpPolicy", venv, seed=0, device="cpu", **copy.deepcopy(settings))
    return model, model._setup_learn(steps)[1]


def collect(model, callback):
    return model.collect_rollouts(model.env, callback, model.train_freq, model.replay_buffer).episode_timesteps


@pytest.mark.long
def test_dqn_on_lunar_lander():
    steps, ends = 1000, {"max_episode_steps": 120}
    settings = find_preset("dqn", ["box2d/LunarLander"])[1] | {"buffer_size": 700}
    (ours, our_callback), (stock, its_callback) = (
        started(algorithm, make_vec_env("LunarLander-v3", env_kwargs=ends), steps, settings)
        for algorithm in (DQN, sb3.DQN)
    )
    assert ours.backend == "compiled"
    ours._generator = drawn = Recording(ours._generator)
    errors, replay, endings = [], stock.replay_buffer, set()

    def next_uniform():
        uniform = drawn.uniform.pop(0).item()
        stock.action_space.sample = lambda: int(uniform / stock.exploration_rate * stock.action_space.n)
        return uniform

    while ours.num_timesteps < steps:
        collected = collect(ours, our_callback)
        with mock.patch("numpy.random.rand", next_uniform):
            assert collect(stock, its_callback) == collected
        for name in ("observations", "next_observations", "actions", "rewards", "dones", "timeouts"):
            np.testing.assert_array_equal(getattr(ours.replay_buffer, name), getattr(replay, name), err_msg=name)
        endings.update(replay.timeouts[replay.dones > 0])
        assert ours.exploration_rate == stock.exploration_rate
        np.testing.assert_array_equal(flat_parameters(ours.q_net_target), flat_parameters(stock.q_net_target))

        before = flat_parameters(stock.q_net)
        ours.train(collected, ours.batch_size)
        slots = [(drawn.uniform.pop(0) * replay.size()).astype(int) for _ in range(collected)]
        with mock.patch("numpy.random.randint", side_effect=[part for batch in slots for part in divmod(batch, 1)]):
            stock.train(collected, stock.batch_size)
        errors.append(relative_error(flat_parameters(ours.q_net) - before, flat_parameters(stock.q_net) - before))
        stock.q_net.load_state_dict(ours.q_net.state_dict())
        stock.policy.optimizer.load_state_dict(copy.deepcopy(ours.policy.optimizer.state_dict()))

    assert endings == {0, 1}, "the run must have both a crash and a time limit"
    # Not the largest: now and then, a rounding error puts a ReLU on the other side of its kink.
    assert np.quantile(errors, 0.95) < 1e-4


def actor_of(model):
    return np.concatenate([*map(flat_parameters, (model.policy.mlp_extractor.policy_net, model.policy.action_net))])


def test_trpo_on_cart_pole_is_as_near_to_float64_as_stock_is():
    """15 conjugate-gradient steps with little damping magnify rounding, in sb3-contrib's own code too."""
    settings = dict(find_preset("trpo", ["classic/CartPole"])[1])
    n_envs = settings.pop("n_envs")
    (ours, callback), (single, _), (double, _) = (
        started(algorithm, make_vec_env("CartPole-v1", n_envs), 100_000, settings)
        for algorithm in (TRPO, sb3_contrib.TRPO, sb3_contrib.TRPO)
    )
    assert ours.backend == "compiled"
    double.policy.double()
    errors = []
    for _ in range(20):
        ours.collect_rollouts(ours.env, callback, ours.rollout_buffer, ours.n_steps)
        before = actor_of(ours)
        for stock in (single, double):
            stock.policy.load_state_dict(ours.policy.state_dict())
            stock.rollout_buffer, stock.n_critic_updates = copy.deepcopy(ours.rollout_buffer), 1
        double.rollout_buffer.to_torch = lambda array: torch.tensor(array, dtype=torch.float64)
        with mock.patch("torch.Tensor.float", torch.Tensor.double):
            double.train()
        single.train()
        ours.train()
        errors.append([relative_error(actor_of(model) - before, actor_of(double) - before) for model in (ours, single)])
    ours_off, stock_off = np.median(errors, axis=0)
    assert ours_off < 1.5 * stock_off


@given(st.integers(0, 1000), st.integers(1, 15))
def test_conjugate_gradients_in_float64(seed, steps):
    generator = np.random.default_rng(seed)
    root, target = generator.standard_normal((40, 60)), generator.standard_normal(40)
    matrix = root @ root.T
    with mock.patch("torch.randn_like", torch.zeros_like):
        expected = conjugate_gradient_solver(torch.from_numpy(matrix).matmul, torch.from_numpy(target), steps)
    assert relative_error(conjugate_gradient(matrix.dot, target, steps), expected) < 1e-9
