"""Stock SB3 is the oracle: both learn from the same rollout, in the same minibatches."""

import copy
from unittest import mock

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.distributions import kl_divergence
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from rlathlon.algorithms import A2C, PPO, TRPO
from tests.helpers import Noise, box, flat_parameters, relative_error

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch")

layers = st.lists(st.integers(1, 70), max_size=3)
observation_spaces = st.sampled_from([box(1), box(5), box(17, dtype=np.float64), box(2, 3), spaces.Discrete(6)])
action_spaces = st.sampled_from(
    [
        spaces.Discrete(2),
        spaces.Discrete(7),
        spaces.MultiDiscrete([2, 4, 3]),
        box(1),
        box(6),
        box(2, 2, dtype=np.float64),
    ]
)
arguments = st.fixed_dictionaries(
    {
        "policy_kwargs": st.fixed_dictionaries(
            {
                "net_arch": layers | st.fixed_dictionaries({"pi": layers, "vf": layers}),
                "activation_fn": st.sampled_from([nn.Tanh, nn.ReLU, nn.ELU]),
                "log_std_init": st.sampled_from([0.0, -1.0]),
                "optimizer_kwargs": st.sampled_from([None, {"betas": (0.8, 0.99), "weight_decay": 0.01, "eps": 1e-4}]),
            }
        ),
        "clip_range": st.sampled_from([0.2, 0.05, LinearSchedule(0.3, 0.0, 1.0)]),
        "clip_range_vf": st.sampled_from([None, 0.1]),
        "ent_coef": st.sampled_from([0.0, 0.05]),
        "vf_coef": st.sampled_from([0.5, 2]),
        "normalize_advantage": st.booleans(),
        "max_grad_norm": st.sampled_from([0.5, 1000]),
        "learning_rate": st.sampled_from([3e-4, LinearSchedule(1e-3, 0.0, 1.0)]),
    }
)


def twins(observation_space, action_space, *, pair=(PPO, sb3.PPO), normalize=False, n_steps=25, **arguments):
    """Ours and stock, with the same weights and the same rollout, which was collected under other weights."""

    def build(algorithm):
        venv = make_vec_env(lambda: Noise(copy.deepcopy(observation_space), action_space), 2)
        venv = VecNormalize(venv) if normalize else venv
        model = algorithm("MlpPolicy", venv, n_steps=n_steps, seed=0, device="cpu", **copy.deepcopy(arguments))
        return model, model._setup_learn(1000)[1]

    (ours, callback), (stock, _) = map(build, pair)
    assert ours.backend == "compiled"
    ours.collect_rollouts(ours.env, callback, ours.rollout_buffer, n_steps)
    with torch.no_grad():
        for parameter in ours.policy.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
    stock.policy.load_state_dict(ours.policy.state_dict())
    stock.rollout_buffer = copy.deepcopy(ours.rollout_buffer)
    ours._current_progress_remaining = stock._current_progress_remaining = 0.6
    return ours, stock


def train_both(ours, stock):
    # sb3-contrib starts its conjugate gradients from a little noise, and we from zero.
    same_order = mock.patch("numpy.random.permutation", copy.deepcopy(ours._generator).permutation)
    with same_order, mock.patch("torch.randn_like", torch.zeros_like):
        stock.train()
    ours.train()


def assert_same_gradients(ours, stock):
    for parameter, expected in zip(ours.policy.parameters(), stock.policy.parameters(), strict=True):
        assert relative_error(parameter.grad, expected.grad) < 1e-4


def assert_same_logs(ours, stock):
    assert dict(ours.logger.name_to_value) == pytest.approx(dict(stock.logger.name_to_value), rel=1e-3, abs=1e-5)
    assert ours.logger.name_to_excluded == stock.logger.name_to_excluded


@settings(max_examples=25)
@given(observation_spaces, action_spaces, arguments)
def test_gradients_and_logged_values(observation_space, action_space, arguments):
    ours, stock = twins(observation_space, action_space, n_epochs=1, batch_size=50, **arguments)
    train_both(ours, stock)
    assert_same_gradients(ours, stock)
    assert_same_logs(ours, stock)


@given(observation_spaces, action_spaces, arguments)
def test_weights_and_moments_after_50_updates(observation_space, action_space, arguments):
    # 50 samples in batches of 12: the fifth batch of each epoch is short.
    ours, stock = twins(observation_space, action_space, n_epochs=10, batch_size=12, **arguments)
    before = flat_parameters(stock.policy)
    train_both(ours, stock)
    # Relative to the change, since the weights themselves would agree even if nothing were learnt.
    assert relative_error(flat_parameters(ours.policy) - before, flat_parameters(stock.policy) - before) < 1e-3
    states = [list(model.policy.optimizer.state_dict()["state"].values()) for model in (ours, stock)]
    assert {float(state["step"]) for state in states[0] + states[1]} == {50}
    for moment in ("exp_avg", "exp_avg_sq"):
        assert relative_error(*(torch.cat([s[moment].flatten() for s in state]) for state in states)) < 1e-3


def test_a_last_batch_of_one_sample():
    ours, stock = twins(box(3), box(2), n_epochs=2, batch_size=49)
    train_both(ours, stock)
    np.testing.assert_allclose(flat_parameters(ours.policy), flat_parameters(stock.policy), atol=1e-6)


def test_target_kl_stops_at_the_same_minibatch():
    ours, stock = twins(box(3), box(2), n_epochs=50, batch_size=10, learning_rate=3e-3, target_kl=0.08)
    train_both(ours, stock)
    steps = [float(next(iter(model.policy.optimizer.state.values()))["step"]) for model in (ours, stock)]
    assert 3 < steps[0] == steps[1] < 250
    assert dict(ours.logger.name_to_value) == pytest.approx(dict(stock.logger.name_to_value), rel=1e-3, abs=1e-5)


@given(observation_spaces, action_spaces, st.booleans())
def test_the_rollout_is_the_one_that_sb3_collects_with_the_same_actions(observation_space, action_space, normalize):
    normalize = normalize and isinstance(observation_space, spaces.Box)
    ours, stock = twins(observation_space, action_space, normalize=normalize, n_steps=60, gamma=0.9, gae_lambda=0.8)
    buffers = []
    for model in (stock, ours):  # bring the environments back in step
        model.env.seed(1)
        if normalize:
            model.env.obs_rms, model.env.ret_rms = copy.deepcopy((ours.env.obs_rms, ours.env.ret_rms))
        buffers.append((model, model._setup_learn(1000)[1]))
    ours.collect_rollouts(ours.env, buffers[1][1], ours.rollout_buffer, 60)

    actions = iter(ours.rollout_buffer.actions)

    def same_actions(observations):
        action = torch.as_tensor(next(actions)).float()
        values, log_probs, _ = stock.policy.evaluate_actions(
            observations, action.flatten() if isinstance(action_space, spaces.Discrete) else action
        )
        dtype = torch.float32 if isinstance(action_space, spaces.Box) else torch.int64
        return action.reshape(-1, *action_space.shape).to(dtype), values, log_probs

    stock.policy.forward = same_actions
    stock.collect_rollouts(stock.env, buffers[0][1], stock.rollout_buffer, 60)
    for name in (
        "observations",
        "actions",
        "rewards",
        "episode_starts",
        "values",
        "log_probs",
        "advantages",
        "returns",
    ):
        got, expected = getattr(ours.rollout_buffer, name), getattr(stock.rollout_buffer, name)
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=2e-5, err_msg=name)
    assert [episode["r"] for episode in ours.ep_info_buffer] == [episode["r"] for episode in stock.ep_info_buffer]
    assert len(ours.ep_info_buffer) > 3


def test_continuous_actions_are_drawn_with_the_policys_spread():
    ours, _ = twins(box(3), box(2), n_steps=5000, policy_kwargs={"log_std_init": -1.0})
    np.testing.assert_allclose(ours.rollout_buffer.actions.std(axis=(0, 1)), np.exp(-1), rtol=0.03)


networks = st.fixed_dictionaries({"net_arch": layers, "activation_fn": st.sampled_from([nn.Tanh, nn.ReLU, nn.ELU])})
a2c_arguments = st.fixed_dictionaries(
    {"policy_kwargs": networks, "use_rms_prop": st.booleans(), "normalize_advantage": st.booleans()}
    | {"ent_coef": st.sampled_from([0, 0.05]), "max_grad_norm": st.sampled_from([0.5, 1000])}
)


@settings(max_examples=15)
@given(observation_spaces, action_spaces, a2c_arguments)
def test_a2c_gradients_and_weights_after_50_updates(observation_space, action_space, arguments):
    ours, stock = twins(observation_space, action_space, pair=(A2C, sb3.A2C), learning_rate=1e-4, **arguments)
    before = flat_parameters(stock.policy)
    train_both(ours, stock)
    assert_same_gradients(ours, stock)
    assert_same_logs(ours, stock)
    for _ in range(49):
        train_both(ours, stock)
    assert relative_error(flat_parameters(ours.policy) - before, flat_parameters(stock.policy) - before) < 1e-3


@settings(max_examples=15)
@given(observation_spaces, action_spaces, networks)
def test_trpo_gradient_and_fisher_product(observation_space, action_space, network):
    ours, stock = twins(
        observation_space, action_space, pair=(TRPO, sb3_contrib.TRPO), n_steps=150, policy_kwargs=network
    )
    with mock.patch("numpy.random.permutation", np.arange):
        [data] = stock.rollout_buffer.get()
    with torch.no_grad():
        old = copy.copy(stock.policy.get_distribution(data.observations))
    new = stock.policy.get_distribution(data.observations)
    log_probs = new.log_prob(data.actions.flatten() if isinstance(action_space, spaces.Discrete) else data.actions)
    objective = (data.advantages * torch.exp(log_probs - data.old_log_prob)).mean()
    actor, gradient, kl_gradient, _ = stock._compute_actor_grad(kl_divergence(new, old).mean(), objective)

    ours._begin_update()
    region, samples = ours._region(), np.arange(300)
    assert [weight.tolist() for weight in region.weights] == [weight.tolist() for weight in actor]
    assert relative_error(region.objective_and_gradient(samples)[1], gradient) < 1e-4
    vector = np.random.default_rng(0).standard_normal(len(gradient), np.float32)
    expected = stock.hessian_vector_product(actor, kl_gradient, torch.from_numpy(vector))
    assert relative_error(region.fisher_product(samples, stock.cg_damping, vector), expected) < 1e-4


@pytest.mark.long
@given(observation_spaces, action_spaces, networks, st.sampled_from([1, 3]), st.booleans(), st.sampled_from([0.01, 30]))
def test_a_whole_trpo_update(observation_space, action_space, network, every, normalize_advantage, target_kl):
    # 10 epochs of 5 batches: 50 updates of the critic. The large KL limit makes the line search work.
    arguments = {"sub_sampling_factor": every, "normalize_advantage": normalize_advantage, "target_kl": target_kl}
    arguments |= {"n_steps": 150, "batch_size": 64, "cg_max_steps": 3, "policy_kwargs": network}
    ours, stock = twins(observation_space, action_space, pair=(TRPO, sb3_contrib.TRPO), **arguments)
    before = flat_parameters(stock.policy)
    train_both(ours, stock)
    assert relative_error(flat_parameters(ours.policy) - before, flat_parameters(stock.policy) - before) < 1e-3
    assert_same_logs(ours, stock)


def test_trpo_weights_after_50_whole_updates():
    ours, stock = twins(
        box(5), box(2), pair=(TRPO, sb3_contrib.TRPO), n_steps=150, cg_max_steps=3, n_critic_updates=1, target_kl=1e-5
    )
    before = flat_parameters(stock.policy)
    for _ in range(50):
        train_both(ours, stock)
    assert relative_error(flat_parameters(ours.policy) - before, flat_parameters(stock.policy) - before) < 1e-2


def test_the_tapes_see_the_weights_after_sb3_contribs_own_update():
    ours, stock = twins(box(5), box(2), pair=(TRPO, sb3_contrib.TRPO), n_steps=150, cg_max_steps=3)
    for model in (ours, stock):
        torch.manual_seed(0), np.random.seed(0)
        sb3_contrib.TRPO.train(model)
    before = flat_parameters(stock.policy)
    train_both(ours, stock)
    assert relative_error(flat_parameters(ours.policy) - before, flat_parameters(stock.policy) - before) < 1e-3
