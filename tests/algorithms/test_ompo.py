import copy
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

import rlathlon
from rlathlon.algorithms import OMPO
from rlathlon.algorithms.buffers.replay import ReplayBatch
from tests.helpers import Gaussian, Noise, Tagged, box, flat_parameters, on_the_torch_path, relative_error

QUICK = {"batch_size": 16, "learning_starts": 40, "gradient_steps": 1, "buffer_size": 5000, "seed": 0}
QUICK |= {"local_buffer_size": 40, "discriminator_rounds": 2, "discriminator_steps": 2, "initial_resets": 8}


def quick(env, **changes):
    return OMPO("MlpPolicy", env, **{"policy_kwargs": {"net_arch": [16, 16]}} | QUICK | copy.deepcopy(changes))


def test_the_losses_of_a_worked_example():
    model = quick(Noise(box(1), box(1, low=-1, high=1)), ent_coef=0.2)
    with torch.no_grad():
        model.policy.discriminator[-1].weight.zero_(), model.policy.discriminator[-1].bias.fill_(0.4)
    now, after, start = torch.tensor([0.0, 1, 2]).reshape(3, 1, 1)  # each is its row in the critics' tables
    batch = ReplayBatch(now, now, after, torch.zeros(1, 1), torch.tensor([[1.5]]), start_observations=start)

    def critics(*table):
        return lambda states, _: torch.tensor(table[int(states)], dtype=float).reshape(2, 1, 1).unbind()

    model.critic, model.critic_target = critics([11, 13], [10.4, 10.8], [9, 9.5]), critics(None, [10, 11])
    model.actor.action_log_prob = lambda states: (states, torch.tensor([-1.0]))
    batch = model._prepared(batch)
    assert [batch.rewards.item(), *model.target(batch)[0]] == pytest.approx([2.4996, 12.6174, 12.6372], abs=1e-5)
    assert model.critic_loss(batch) == {"critic_loss": pytest.approx(1.517176, abs=1e-5)}
    assert model.actor_loss(batch) == {"actor_loss": pytest.approx(-1.028573, abs=1e-5)}


layers = st.lists(st.integers(2, 40), min_size=1, max_size=3)


@settings(max_examples=10)
@given(
    states=st.integers(1, 12),
    actions=st.sampled_from([box(1), box(3, low=-0.4, high=0.4), box(6, low=-1, high=1)]),
    policy=st.fixed_dictionaries(
        {"net_arch": st.fixed_dictionaries({"pi": layers, "qf": layers}), "n_critics": st.integers(1, 3)}
    ),
    arguments=st.fixed_dictionaries(
        {
            "exponent": st.sampled_from([1.5, 2, 1.3]),
            "correction_weight": st.sampled_from([1e-3, 3.0]),
            "ent_coef": st.sampled_from(["auto", 0.2]),
            "reward_floor": st.sampled_from([None, 1e-6]),
            "gamma": st.sampled_from([0.99, 0.7]),
        }
    ),
    size=st.integers(5, 50),
)
def test_the_compiled_gradients_are_autograds(states, actions, policy, arguments, size):
    ours, reference = (
        quick(Noise(box(states), actions), policy_kwargs=policy, learning_starts=60, **arguments).learn(60)
        for _ in range(2)
    )
    with torch.no_grad():  # so that the targets differ, and the layer norms' gains are not 1
        for parameter in ours.policy.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    reference.policy.load_state_dict(ours.policy.state_dict())
    # In float32, torch's own 1 - tanh^2 has few digits left where an action nears its bound.
    on_the_torch_path(reference).policy.double()
    reference._prepared = lambda batch: OMPO._prepared(reference, batch.each(torch.Tensor.double))
    for optimizer in reference._optimizers():
        optimizer.state.clear()
    for model in (ours, reference):
        model.lr_schedule = lambda _: 1e-6  # the actor's gradient is taken after the critics' step
        model.local_buffer.reset()
    ours.train(1, size)
    with mock.patch("torch.Tensor.float", torch.Tensor.double):
        reference.train(1, size)
    for networks in ((ours.critic, reference.critic), (ours.actor, reference.actor)):
        assert relative_error(*(torch.cat([w.grad.flatten() for w in net.parameters()]) for net in networks)) < 1e-4
    assert dict(ours.logger.name_to_value) == pytest.approx(dict(reference.logger.name_to_value), rel=1e-4, abs=1e-5)


def test_both_paths_make_the_same_40_updates():
    ours, reference = (quick(Noise(box(4), box(2)), learning_starts=60, tau=0.1).learn(60) for _ in range(2))
    before = [flat_parameters(part) for part in ours.policy.children()]
    for model in (ours, on_the_torch_path(reference)):
        model.train(40, 32)
    for start, one, other in zip(before, ours.policy.children(), reference.policy.children(), strict=True):
        assert relative_error(flat_parameters(one) - start, flat_parameters(other) - start) < 2e-3
    assert ours.log_ent_coef.item() == pytest.approx(reference.log_ent_coef.item(), rel=1e-3)
    steps = [int(next(iter(net.optimizer.state.values()))["step"]) for net in (ours.critic, ours.actor)]
    assert steps == [40, 20]


def test_the_networks_and_defaults_are_the_authors():
    alone, adapting = OMPO("MlpPolicy", "Pendulum-v1"), OMPO("MlpPolicy", "Pendulum-v1", source_env="Pendulum-v1")
    assert [(model.learning_starts, model.gradient_steps) for model in (alone, adapting)] == [(5000, 3), (1000, 30)]
    hidden = [nn.Linear, nn.LayerNorm, nn.Tanh, nn.Linear, nn.ELU]
    assert list(map(type, alone.actor.latent_pi)) == list(map(type, alone.critic.qf1))[:-1] == hidden
    assert list(map(type, alone.policy.discriminator)) == [nn.Linear, nn.Tanh] * 2 + [nn.Linear]
    layer = alone.critic.qf0[3]
    assert (layer.weight.abs().max().item(), layer.bias.any()) == (pytest.approx((6 / 512) ** 0.5, rel=0.01), False)
    assert alone._log_scale == pytest.approx(np.log(2))


def test_the_penalty_is_on_the_slope_between_the_two_samples(monkeypatch):
    model = quick(Noise(box(1), box(1)))
    scale = model.policy.discriminator[-1].bias.requires_grad_(False).fill_(0.5).requires_grad_()
    # Its gradient is the row itself.
    model.policy.discriminator.forward = lambda rows: scale * (rows**2).sum(dim=1, keepdim=True)
    monkeypatch.setattr(torch, "rand_like", lambda column: torch.full_like(column, 0.3))
    logged = model._logged(model._update_discriminator, torch.tensor([[6.0, 8.0]]), torch.zeros(1, 2))
    assert logged["discriminator_loss"].item() == pytest.approx(np.log(2) + 10 * (3 - 1) ** 2, rel=1e-6)


@pytest.mark.parametrize("normalize", [False, True])
def test_each_buffer_gets_what_it_should(normalize):
    target, source = make_vec_env(lambda: Tagged(1.0, 10, ends=False)), Tagged(-1.0, 4, ends=True)
    model = quick(
        VecNormalize(target) if normalize else target, source_env=source, source_ratio=3, discriminator_steps=100
    )
    model.learn(75)
    everything = model.replay_buffer
    tags, dones, timeouts = (
        table[: everything.pos].ravel()
        for table in (everything.observations[..., 0], everything.dones, everything.timeouts)
    )
    assert tags.tolist() == ([1] * 10 + [-1] * 12) * 7 + [1] * 5
    assert (model.num_timesteps, model.source_steps, model._n_updates) == (75, 84, 35)
    # Each domain's episodes end in their own way, and at their own last observation.
    assert [(dones[tags == tag].sum(), timeouts[tags == tag].sum()) for tag in (1, -1)] == [(7, 7), (21, 0)]
    assert set(everything.next_observations[: everything.pos, 0, 1][dones > 0].round(3).tolist()) == {4, 10}
    assert model.local_buffer.observations[: model.local_buffer.pos, 0, 0].tolist() == [1] * 34
    assert model._starts[: model._start_count].tolist() == [[1, 0]] * (8 + 7)
    assert [episode["l"] for episode in model.ep_info_buffer] == [10] * 7

    rows = np.stack([model._features(np.float32([[tag, 2]]))[0] for tag in (1, -1)])
    rows, column = torch.from_numpy(rows), torch.zeros(2, 1)
    batch = ReplayBatch(rows, column, rows, column, column - 3)
    recent, old = model._prepared(batch).rewards.flatten().tolist()
    assert (recent < old, recent) == (True, pytest.approx(-2, abs=0.01))
    model.reward_floor, model.correction = 0.5, False
    assert model._prepared(batch).rewards.tolist() == [[0.5], [0.5]]


def test_the_discriminator_learns_once_for_each_full_local_buffer_on_fresh_samples():
    pasts = []

    class Noting(OMPO):
        eager = True

        def _update_discriminator(self, recent, past):
            pasts.append(past.sum().item())
            super()._update_discriminator(recent, past)

    model = Noting("MlpPolicy", Noise(box(3), box(1)), **QUICK | {"learning_starts": 100, "discriminator_steps": 1})
    model.learn(200)
    assert len(pasts) == len(set(np.round(pasts, 3))) == 2 * 3  # at steps 101, 141 and 181


@pytest.mark.parametrize("seed", [0, None])
def test_drawing_start_states_does_not_move_a_drifting_task_on(seed):
    env = rlathlon.make("transfer/HopperDrift")
    model = quick(env, seed=seed).learn(1)
    assert (env.unwrapped.episode, len(np.unique(model._starts[:8], axis=0))) == (1, 8)


def test_a_saved_model_and_its_buffers_hold_everything():
    model = quick("Pendulum-v1", source_env="Pendulum-v1", source_unit="step", source_ratio=2).learn(60)
    model.save("model"), model.save_replay_buffer("replay")
    with pytest.raises(ValueError, match="give source_env="):
        OMPO.load("model", gym.make("Pendulum-v1")).learn(1)
    loaded = OMPO.load("model", gym.make("Pendulum-v1"), source_env="Pendulum-v1")
    loaded.load_replay_buffer("replay")
    torch.testing.assert_close(*([m.get_parameters(), m.log_ent_coef] for m in (loaded, model)), rtol=0, atol=0)
    assert loaded.get_parameters()["policy.discriminator_optimizer"]["state"][0]["step"] == 4
    loaded.learn(10, reset_num_timesteps=False)
    assert (loaded.backend, loaded.source_steps, loaded.replay_buffer.pos, loaded.local_buffer.pos) == (
        "compiled",
        140,
        210,
        29,
    )
    model.policy.save("policy")
    assert flat_parameters(type(model.policy).load("policy")).tolist() == flat_parameters(model.policy).tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"exponent": 1}, "above 1"),
        ({"n_steps": 3}, "single steps"),
        ({"target_update_interval": 2}, "set policy_delay"),
        ({"source_unit": "steps"}, "'step' or 'episode'"),
        ({"source_env": "MountainCarContinuous-v0"}, "spaces do not match"),
        ({"policy_kwargs": {"net_arch": []}}, "hidden layer"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        quick("Pendulum-v1", **changes)


def test_nan_is_an_error():
    with pytest.raises(rlathlon.DivergedError):
        quick(gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda _: np.nan)).learn(64)


@pytest.mark.parametrize(("penalty", "least", "most"), [(0, 0, 0.15), (10, 0.2, 9)])
def test_without_its_penalty_the_logit_is_the_log_ratio_of_recent_transitions_to_all(penalty, least, most):
    """Half of all are the source's. The authors' penalty draws the slope to 1, where the true one is from 0 to 2.5."""
    count, learning = (
        4000,
        {"gradient_penalty": penalty, "learning_rate": 3e-3, "policy_kwargs": {"net_arch": [32, 32]}},
    )
    sizes = {"local_buffer_size": count, "learning_starts": count, "buffer_size": 2 * count, "source_ratio": 1}
    model = quick(
        Gaussian(2.0), source_env=Gaussian(0.0), discriminator_rounds=20, discriminator_steps=50, **sizes, **learning
    )
    model.learn(count)._train_discriminator()
    states, moves = torch.from_numpy(np.random.default_rng(0).uniform((-1, 0), (1, 3), (500, 2))).float().T
    found = model.policy.discriminator(torch.stack([states, 0 * states, states + moves], dim=1))[:, 0]
    known = -torch.log(0.5 + 0.5 * torch.exp(2 - 2 * moves))
    assert least <= (found - known).square().mean().sqrt() < most


@pytest.mark.parametrize(("is_reversed", "reward"), [(False, 1 + 1 - 3), (True, 1 + 1 + 3)])
def test_the_sign_of_the_correction(is_reversed, reward):
    model = quick(Tagged(1.0, 5, ends=True), correction_weight=0.5, reverse_correction=is_reversed).learn(5)
    with torch.no_grad():
        model.policy.discriminator[-1].weight.zero_(), model.policy.discriminator[-1].bias.fill_(6)
    assert model._prepared(ReplayBatch(*model.replay_buffer.sample(2))).rewards.tolist() == [[reward]] * 2


class WithTheTrueDynamics(OMPO):
    """Its correction on IcyRoad is log p_target(s' | s, a) / p_replay(s' | s, a), with 10 source steps to 1."""

    def _prepared(self, batch):
        throttle, move = (batch.actions + 1) / 2, batch.next_observations[:, 1:]
        slip = batch.observations[:, :1] * throttle**2
        source_over_target = torch.exp(2 * (move - throttle + slip) ** 2 - 2 * (move - throttle) ** 2)
        return batch._replace(rewards=batch.rewards - torch.log(1 / 11 + 10 / 11 * source_over_target))


def on_the_icy_road(algorithm, steps, **changes):
    target, source = (rlathlon.make("transfer/IcyRoad", domain=domain) for domain in ("target", "source"))
    settings = {"source_unit": "step", "gradient_steps": 2, "gamma": 0.8, "batch_size": 128, "ent_coef": 0.01}
    settings |= {"learning_rate": lambda left: 3e-3 * left, "reward_offset": 0, "policy_kwargs": {"net_arch": [32, 32]}}
    return algorithm("MlpPolicy", target, source_env=source, seed=0, **settings, **changes).learn(steps)


@pytest.mark.long
@pytest.mark.parametrize(("algorithm", "least", "most"), [(WithTheTrueDynamics, 6, 7.3), (OMPO, -1, 1)])
def test_the_ratio_of_the_dynamics_alone_is_the_correction_that_the_icy_road_needs(algorithm, least, most):
    model, ice = on_the_icy_road(algorithm, 3000, learning_starts=500, correction=False), np.linspace(0, 2, 41)
    throttle = model.predict(np.stack([ice, np.full(41, 0.5)], axis=1), deterministic=True)[0][:, 0]
    assert least < 20 * np.mean(throttle - ice * throttle**2) < most


@pytest.mark.long
def test_the_logit_also_holds_the_ratio_of_the_states():
    """Random play moves 1/6 in the target and 1/2 in the source, with a variance of about 0.36. So the log-ratio falls
    by about 10/11 * (1/3) / 0.36 = 0.84 for each unit of the last move, though that has no effect on the dynamics."""
    settings = {"learning_starts": 1600, "local_buffer_size": 1600, "gradient_penalty": 0, "discriminator_rounds": 100}
    model = on_the_icy_road(OMPO, 3000, **settings)
    rows = torch.from_numpy(model._rows(model.replay_buffer, np.arange(10_000))).requires_grad_()
    model.policy.discriminator(rows).sum().backward()
    assert rows.grad[:, 1].mean().item() == pytest.approx(-0.84, abs=0.3)
