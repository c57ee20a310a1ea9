"""TQC, CrossQ, QRDQN and gSDE: the stock class's `train` is the oracle, on the batches and the noise that we drew."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
import sb3_contrib as contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from rlathlon.algorithms import A2C, PPO, QRDQN, SAC, TQC, CrossQ
from rlathlon.algorithms.binding.acting import actor
from tests.algorithms import test_on_policy_against_sb3 as on_policy
from tests.algorithms.test_off_policy_against_sb3 import (
    ONE_AND_FIFTY,
    batch_sizes,
    boxes,
    compare,
    in_float64,
    networks,
    observations,
    replay_arguments,
    twins,
)
from tests.helpers import Noise, box, flat_parameters, one_spec, relative_error

few = settings(max_examples=8)
sde_options = st.fixed_dictionaries({"use_expln": st.booleans(), "log_std_init": st.sampled_from([-3.0, -1.0])})


@ONE_AND_FIFTY
@few
@given(st.data(), observations, boxes, replay_arguments, batch_sizes)
def test_tqc(steps, activations, data, observation_space, action_space, arguments, batch_size):
    network = data.draw(networks(activations, n_critics=st.integers(1, 3), n_quantiles=st.sampled_from([3, 25])))
    own = {"policy_kwargs": network, "top_quantiles_to_drop_per_net": data.draw(st.integers(0, 2))}
    pair = twins((TQC, contrib.TQC), observation_space, action_space, **arguments, **own)
    compare(*pair, in_float64(contrib.TQC.train), steps, batch_size)


@ONE_AND_FIFTY
@few
@given(st.data(), st.sampled_from([box(5), box(2, 3)]), boxes, replay_arguments, st.sampled_from([7, 100]))
def test_crossq(steps, activations, data, observation_space, action_space, arguments, batch_size):
    network = data.draw(networks(activations, renorm_warmup_steps=st.sampled_from([-1, 10, 100_000])))
    own = {"policy_kwargs": network, "policy_delay": 1 if steps == 1 else 3}
    del arguments["tau"]
    # Before batch normalisation a bias has no gradient, and Adam would blow its rounding errors up.
    network["optimizer_kwargs"] = {"eps": 1e-5, "betas": (0.5, 0.999)}
    ours, stock = twins((CrossQ, contrib.CrossQ), observation_space, action_space, **arguments, **own)
    compare(ours, stock, in_float64(contrib.CrossQ.train), steps, batch_size)
    for got, expected in zip(ours.policy.buffers(), stock.policy.buffers(), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-4)


@ONE_AND_FIFTY
@few
@given(st.data(), observations, st.integers(2, 9), replay_arguments, batch_sizes, st.sampled_from([None, 0.05]))
def test_qrdqn(steps, activations, data, observation_space, actions, arguments, batch_size, max_grad_norm):
    own = {"policy_kwargs": data.draw(networks(activations, n_quantiles=st.sampled_from([1, 10, 33])))}
    own |= {"max_grad_norm": max_grad_norm}
    pair = twins((QRDQN, contrib.QRDQN), observation_space, spaces.Discrete(actions), **arguments, **own)
    compare(*pair, contrib.QRDQN.train, steps, batch_size)


def test_qrdqns_options_do_what_they_say():
    options = {"double_q": True, "dueling": True, "prioritized_replay": True, "policy_kwargs": {"n_quantiles": 5}}
    model, _ = twins((QRDQN, QRDQN), box(3), spaces.Discrete(4), **options)
    batch, streams = model._torch_batch(30), model.quantile_net.quantile_net
    advantages = streams.advantage(batch.observations).reshape(30, 5, 4)
    expected = streams.value(batch.observations)[:, :, None] + advantages - advantages.mean(dim=2, keepdim=True)
    torch.testing.assert_close(model.q_values(batch), expected)
    best = model.quantile_net(batch.next_observations).mean(dim=1).argmax(dim=1)
    target = (
        batch.rewards
        + (1 - batch.dones) * 0.99 * model.quantile_net_target(batch.next_observations)[range(30), :, best]
    )
    torch.testing.assert_close(model.target(batch), target.detach())
    own, weights = expected[range(30), :, batch.actions[:, 0]], torch.rand(30, 1)
    losses = torch.stack([contrib.common.utils.quantile_huber_loss(own[[i]], target[[i]]) for i in range(30)])
    torch.testing.assert_close(
        model.loss(batch._replace(importance_weights=weights))["loss"], (weights[:, 0] * losses).mean()
    )
    model.train(1, 8)
    assert len(np.unique(model.replay_buffer.priorities._tree.reshape(2, -1)[1])) > 5


@ONE_AND_FIFTY
@few
@given(st.data(), st.sampled_from([(SAC, sb3.SAC), (TQC, contrib.TQC)]), boxes, sde_options, st.sampled_from([7, 32]))
def test_gsde_off_policy(steps, activations, data, pair, action_space, options, batch_size):
    own = {"policy_kwargs": data.draw(networks(activations)) | options, "use_sde": True}
    compare(*twins(pair, box(4), action_space, **own), in_float64(pair[1].train), steps, batch_size)


@few
@given(st.sampled_from([(PPO, sb3.PPO), (A2C, sb3.A2C)]), boxes, sde_options, st.booleans(), st.booleans())
def test_gsde_on_policy(pair, action_space, options, full_std, squash_output):
    arguments = {"policy_kwargs": options | {"full_std": full_std, "squash_output": squash_output}, "use_sde": True}
    arguments |= {"n_epochs": 1, "batch_size": 50} if pair[0] is PPO else {}
    ours, stock = on_policy.twins(box(4), action_space, pair=pair, **arguments)
    on_policy.train_both(ours, stock)
    on_policy.assert_same_gradients(ours, stock)
    on_policy.assert_same_logs(ours, stock)


class Actions(BaseCallback):
    def __init__(self, redraws_at=()):
        super().__init__()
        self.seen, self.redraws_at = [], redraws_at

    def _on_step(self):
        self.seen.append(self.locals["actions"].flatten().copy())
        if self.n_calls in self.redraws_at:
            self.model.policy.reset_noise(3)
        return True


@pytest.mark.parametrize("every", [-1, 4])
@pytest.mark.parametrize(
    ("kinds", "arguments"),
    [
        ((PPO, sb3.PPO), {"n_steps": 10, "batch_size": 30, "learning_rate": 0}),
        ((SAC, sb3.SAC), {"train_freq": 10, "use_sde_at_warmup": True}),
    ],
)
def test_gsde_keeps_each_environments_noise_as_long_as_sb3_does(kinds, arguments, every):
    changes = []
    for kind in kinds:
        venv = make_vec_env(lambda: Noise(box(2, low=1, high=1 + 1e-7), box(1)), 3)
        model = kind("MlpPolicy", venv, use_sde=True, sde_sample_freq=every, seed=0, **arguments)
        model.learn(60, actions := Actions(redraws_at=[6]))
        assert len(np.unique(actions.seen[0])) == 3
        changes.append(np.flatnonzero(np.abs(np.diff(actions.seen, axis=0)).max(axis=1) > 1e-4).tolist())
    assert changes[0] == changes[1] == ([5, 9] if every < 0 else [3, 5, 7, 9, 13, 17])


def test_gsde_draws_actions_with_the_spread_that_its_policy_states():
    arguments = {"use_sde": True, "sde_sample_freq": 1, "n_steps": 4000, "batch_size": 4000, "learning_rate": 0}
    model = PPO("MlpPolicy", Noise(box(2, low=1, high=1 + 1e-7), box(2)), seed=0, **arguments).learn(1)
    stated = model.policy.get_distribution(torch.ones(1, 2)).distribution.stddev.detach()[0]
    np.testing.assert_allclose(model.rollout_buffer.actions.std(axis=0), stated, rtol=0.04)


@pytest.mark.parametrize("kind", [TQC, CrossQ, QRDQN])
def test_the_torch_path_makes_the_stock_classs_updates(kind):
    env, stock = "CartPole-v1" if kind is QRDQN else "Pendulum-v1", getattr(contrib, kind.__name__)
    steps = []
    for each in (kind, stock):
        network = {"net_arch": [8], "optimizer_class": torch.optim.SGD, "optimizer_kwargs": {}}
        model = each("MlpPolicy", env, seed=0, learning_starts=20, batch_size=16, policy_kwargs=network)
        before = flat_parameters(model.policy)
        steps.append(flat_parameters(model.learn(40).policy) - before)
    assert relative_error(*steps) < 1e-3


@pytest.mark.parametrize("kind", [PPO, SAC, sb3.PPO])
def test_stochastic_evaluation_draws_gsdes_noise_anew(kind):
    model = kind("MlpPolicy", Noise(box(2), box(1, low=-99, high=99)), use_sde=True, sde_sample_freq=3, seed=0)
    new_actor, seen = actor(model, deterministic=False), np.ones((1, 2), np.float32)
    actions = [act(seen).item() for act in (new_actor(), new_actor()) for _ in range(4)]
    assert np.flatnonzero(np.diff(actions)).tolist() == [2, 3, 6]


def test_reading_crossqs_values_in_the_actors_loss_changes_nothing():
    class Reading(CrossQ):
        def actor_loss(self, batch):
            self.log_value("q", self.q_values(batch)[0])
            return super().actor_loss(batch)

    arguments = {"seed": 0, "learning_starts": 20, "batch_size": 16, "policy_kwargs": {"net_arch": [8]}}
    models = [kind("MlpPolicy", "Pendulum-v1", **arguments).learn(40) for kind in (Reading, CrossQ)]
    torch.testing.assert_close(*(model.policy.state_dict() for model in models), rtol=0, atol=0)


def test_zoos_entries_with_gsde_are_compiled():
    folder = Path(importlib.util.find_spec("rl_zoo3").origin).with_name("hyperparams")
    files = {"a2c": "a2c", "ppo": "ppo", "sac": "sac", "tqc": "tqc", "crossq": "crossq", "recurrent-ppo": "ppo_lstm"}
    for name, file in files.items():
        task = {"id": "classic/MountainCarContinuous", "options": {"hide_velocities": name == "recurrent-ppo"}}
        setup = one_spec({"id": name, "zoo": str(folder / f"{file}.yml")}, task, steps=50_000).setup
        assert (setup.params["use_sde"], setup.model.backend) == (True, "compiled")
