"""Stock SB3's `train` is the oracle, on the batches and the noise that our generator drew. Where SB3 lacks an option,
it is torch autograd."""

import copy
from unittest import mock

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from rlathlon.algorithms import DDPG, DQN, SAC, TD3
from rlathlon.algorithms.base.q_learning import QLearning
from rlathlon.algorithms.buffers.frame_replay import keeps_frames
from rlathlon.algorithms.buffers.priorities import Priorities
from tests.helpers import Noise, Recording, box, flat_parameters, in_sb3s_loops, relative_error

layers = st.lists(st.integers(3, 70), max_size=3)
# ReLU has a kink: over 50 updates, a rounding error now and then puts a unit on its other side.
smooth, any_activation = st.sampled_from([nn.Tanh, nn.ELU]), st.sampled_from([nn.Tanh, nn.ELU, nn.ReLU])
observations = st.sampled_from([box(1), box(5), box(17, dtype=np.float64), box(2, 3), spaces.Discrete(6)])
boxes = st.sampled_from([box(1), box(6, low=0, high=3), box(2, 2, dtype=np.float64)])
replay_arguments = st.fixed_dictionaries(
    {"n_steps": st.sampled_from([1, 3]), "buffer_size": st.sampled_from([90, 1000]), "normalize": st.booleans()}
    | {"gamma": st.sampled_from([0.9, 0.99]), "tau": st.sampled_from([0.005, 0.3])}
)
batch_sizes = st.sampled_from([1, 7, 32, 100])
RATE = 1e-4


def networks(activations, **more):
    return st.fixed_dictionaries({"net_arch": layers, "activation_fn": activations} | more)


def twins(algorithms, observation_space, action_space, normalize=False, **arguments):
    """Two models with the same random weights, unequal to their targets, and the same replay."""
    models = []
    for algorithm in algorithms:
        venv = make_vec_env(lambda: Noise(copy.deepcopy(observation_space), copy.deepcopy(action_space)), 2)
        if normalize and isinstance(observation_space, spaces.Box) and not arguments.get("normalize_inputs"):
            venv = VecNormalize(venv, clip_obs=1.5, clip_reward=0.5)
        own = {"learning_rate": RATE, "learning_starts": 10**6} | copy.deepcopy(arguments)
        models.append(algorithm("MlpPolicy", venv, seed=0, device="cpu", **own).learn(150))
        models[-1]._current_progress_remaining = 0.6
        models[-1].logger.dump()
    ours, other = models
    assert ours.backend == "compiled"
    seen = () if keeps_frames(ours.replay_buffer) else ("observations", "next_observations")
    for name in (*seen, "actions", "rewards", "dones", "timeouts", "pos", "full"):
        np.testing.assert_allclose(getattr(ours.replay_buffer, name), getattr(other.replay_buffer, name), atol=1e-5)
    with torch.no_grad():
        for parameter in ours.policy.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    other.policy.load_state_dict(ours.policy.state_dict())
    return ours, other


def train_both(ours, other, stock_train, steps, batch_size):
    if isinstance(ours, QLearning):
        ours._probe_states = torch.zeros(1)
    ours._generator = drawn = Recording(ours._generator)
    ours.train(steps, batch_size)
    buffer = other.replay_buffer
    indices = iter([part for u in drawn.uniform for part in divmod((u * buffer.size() * 2).astype(int), 2)])
    normal = iter(map(torch.from_numpy, drawn.normal))
    with (
        mock.patch("numpy.random.randint", side_effect=indices),
        mock.patch("torch.distributions.normal._standard_normal", side_effect=normal),
        mock.patch("torch.Tensor.normal_", lambda _, mean, std: std * next(normal)),
    ):
        stock_train(other, steps, batch_size)


def first_moments(model):
    """After one step, Adam's first moment is a tenth of the gradient."""
    states = [state["state"] for name, state in model.get_parameters().items() if "optimizer" in name]
    return [entry["exp_avg"] for state in states for _, entry in sorted(state.items())]


def assert_same_gradients(ours, other):
    pairs = list(zip(first_moments(ours), first_moments(other), strict=True))
    largest = max(float(expected.norm()) for _, expected in pairs)
    assert largest > 0
    for got, expected in pairs:  # a tensor whose terms all but cancel is measured against the others
        assert float((got - expected).norm()) < 1e-4 * max(float(expected.norm()), 1e-3 * largest)


def compare(ours, other, stock_train, steps, batch_size):
    before = flat_parameters(other.policy)
    train_both(ours, other, stock_train, steps, batch_size)
    assert dict(ours.logger.name_to_value) == pytest.approx(dict(other.logger.name_to_value), rel=1e-3, abs=1e-5)
    if steps == 1:
        assert_same_gradients(ours, other)
    else:
        assert relative_error(flat_parameters(ours.policy) - before, flat_parameters(other.policy) - before) < 2e-3


ONE_AND_FIFTY = pytest.mark.parametrize(
    ("steps", "activations"),
    [(1, any_activation), pytest.param(50, smooth, marks=pytest.mark.long)],
    ids=["gradients", "weights"],
)


def in_float64(train):
    """In float32, SB3's own 1 - tanh^2 has few digits left where an action nears its bound."""

    def train_exactly(model, steps, batch_size):
        model.policy.double()
        model.replay_buffer.to_torch = lambda array: torch.tensor(array, dtype=torch.float64)
        with mock.patch("torch.Tensor.float", torch.Tensor.double):
            train(model, steps, batch_size)

    return train_exactly


@ONE_AND_FIFTY
@given(st.data(), observations, boxes, replay_arguments, batch_sizes)
def test_sac(steps, activations, data, observation_space, action_space, arguments, batch_size):
    own = {
        "policy_kwargs": data.draw(networks(activations, n_critics=st.integers(1, 3))),
        "ent_coef": data.draw(st.sampled_from(["auto", "auto_0.1", 0.2])),
        "target_update_interval": data.draw(st.integers(1, 3)),
    }
    ours, stock = twins((SAC, sb3.SAC), observation_space, action_space, **arguments, **own)
    compare(ours, stock, in_float64(sb3.SAC.train), steps, batch_size)
    if stock.log_ent_coef is not None:
        assert ours.log_ent_coef.item() == pytest.approx(stock.log_ent_coef.item(), abs=1e-5)


def test_sac_with_a_deviation_at_its_upper_limit():
    ours, stock = twins((SAC, sb3.SAC), box(3), box(2), policy_kwargs={"net_arch": [8]})
    for model in (ours, stock):
        model.actor.log_std.bias.data[0] = 5
    train_both(ours, stock, sb3.SAC.train, 1, 32)
    gradients = [model.actor.optimizer.state[model.actor.log_std.bias]["exp_avg"] for model in (ours, stock)]
    assert gradients[0][0] == gradients[1][0] == 0
    assert gradients[0][1].item() == pytest.approx(gradients[1][1].item(), rel=1e-3)


@ONE_AND_FIFTY
@given(
    st.data(), st.sampled_from([(TD3, sb3.TD3), (DDPG, sb3.DDPG)]), observations, boxes, replay_arguments, batch_sizes
)
def test_td3_and_ddpg(steps, activations, data, pair, observation_space, action_space, arguments, batch_size):
    own = {"policy_kwargs": data.draw(networks(activations))}
    if pair[0] is TD3:
        own |= {"policy_delay": 1 if steps == 1 else data.draw(st.integers(1, 3)), "target_policy_noise": 0.6}
    compare(*twins(pair, observation_space, action_space, **arguments, **own), sb3.TD3.train, steps, batch_size)


@ONE_AND_FIFTY
@given(st.data(), st.sampled_from([box(5, low=3, high=40), box(2, 3, dtype=np.float64)]), boxes, replay_arguments)
def test_ddpg_options(steps, activations, data, observation_space, action_space, arguments):
    options = {
        "policy_kwargs": data.draw(networks(activations, n_critics=st.integers(1, 2))),
        "layer_norm": data.draw(st.booleans()),
        "normalize_inputs": data.draw(st.booleans()),
        "weight_decay": data.draw(st.sampled_from([0, 0.1])),
        "actor_learning_rate": data.draw(st.sampled_from([None, 3e-5])),
        "critic_learning_rate": data.draw(st.sampled_from([None, LinearSchedule(2e-4, 0, 1)])),
    }
    # Large inputs straight into the actor's tanh leave gradients that are its last bit, and Adam makes steps of those.
    is_saturated = observation_space.high.max() == 40 and not options["policy_kwargs"]["net_arch"]
    assume(steps == 1 or not is_saturated or options["normalize_inputs"])
    compare(*twins((DDPG, DDPG), observation_space, action_space, **arguments, **options), sb3.TD3.train, steps, 32)


def test_ddpg_options_do_what_they_say():
    options = {
        "layer_norm": True,
        "normalize_inputs": True,
        "weight_decay": 0.1,
        "critic_learning_rate": LinearSchedule(1e-2, 0, 1),
    }
    model, _ = twins((TD3, TD3), box(3, low=10, high=20), box(1), policy_kwargs={"net_arch": [8, 4]}, **options)
    model.train(1, 8)
    hidden = [nn.Linear, nn.LayerNorm, nn.ReLU] * 2
    assert [type(module) for module in model.actor_target.mu] == [*hidden, nn.Linear, nn.Tanh]
    assert [type(module) for module in model.critic.qf1] == [*hidden, nn.Linear]
    groups = [network.optimizer.param_groups[0] for network in (model.actor, model.critic)]
    assert [(group["lr"], group["weight_decay"]) for group in groups] == [(RATE, 0), (pytest.approx(6e-3), 0.1)]
    scaled = model.actor.features_extractor(torch.as_tensor(model.replay_buffer.observations[:75].reshape(-1, 3)))
    np.testing.assert_allclose([scaled.mean(0), scaled.std(0)], [[0] * 3, [1] * 3], atol=0.05)

    model.save("model")
    observation = np.full(3, 12, np.float32)
    np.testing.assert_array_equal(TD3.load("model").predict(observation)[0], model.predict(observation)[0])


@ONE_AND_FIFTY
@given(st.data(), observations, st.integers(2, 9), replay_arguments, batch_sizes, st.sampled_from([0.05, 10]))
def test_dqn(steps, activations, data, observation_space, actions, arguments, batch_size, max_grad_norm):
    own = {"policy_kwargs": data.draw(networks(activations)), "max_grad_norm": max_grad_norm}
    ours, stock = twins((DQN, sb3.DQN), observation_space, spaces.Discrete(actions), **arguments, **own)
    compare(ours, stock, sb3.DQN.train, steps, batch_size)


def dqn_by_the_papers(model, slots, importance):
    """One update, written from the papers. Returns the TD errors."""

    def q(network, states):
        features = network.extract_features(states, network.features_extractor)
        if not model.dueling:
            return network.q_net(features)
        advantages = network.q_net.advantage(features)
        return network.q_net.value(features) + advantages - advantages.mean(1, keepdim=True)

    with mock.patch("numpy.random.randint", return_value=slots % 2):
        batch = model.replay_buffer._get_samples(slots // 2, model.get_vec_normalize_env())
    rows = torch.arange(len(slots))
    with torch.no_grad():
        best = q(model.q_net if model.double_q else model.q_net_target, batch.next_observations).argmax(1)
        discount = (1 - batch.dones[:, 0]) * (model.gamma if batch.discounts is None else batch.discounts[:, 0])
        target = batch.rewards[:, 0] + discount * q(model.q_net_target, batch.next_observations)[rows, best]
    errors = q(model.q_net, batch.observations)[rows, batch.actions[:, 0]] - target
    model.policy.optimizer.zero_grad()
    (torch.as_tensor(importance) * torch.where(errors.abs() < 1, errors**2 / 2, errors.abs() - 0.5)).mean().backward()
    nn.utils.clip_grad_norm_(model.q_net.parameters(), model.max_grad_norm)
    model.policy.optimizer.step()
    return errors.detach().numpy()


@ONE_AND_FIFTY
@pytest.mark.parametrize("backend", ["compiled", "torch"])
@settings(max_examples=10)
@given(st.data(), observations, replay_arguments, st.booleans(), st.booleans(), st.booleans())
def test_dqn_options(backend, steps, activations, data, observation_space, arguments, double, dueling, prioritized):
    options = {"double_q": double or not prioritized, "dueling": dueling, "prioritized_replay": prioritized}
    options |= {"policy_kwargs": data.draw(networks(activations))}
    ours, other = twins((DQN, DQN), observation_space, spaces.Discrete(4), **arguments, **options)
    if backend == "torch":
        in_sb3s_loops(ours)
    assert ours.backend == backend
    ours._probe_states, before = torch.zeros(1), flat_parameters(ours.policy)
    filled = 2 * ours.replay_buffer.size()
    priorities = np.ones(filled)
    if prioritized:
        errors = np.random.default_rng(0).exponential(size=filled)
        Priorities.of(ours.replay_buffer).update(np.arange(filled), errors, 0.6)
        priorities = (errors + 1e-6) ** 0.6

    for _ in range(steps):
        uniform = copy.deepcopy(ours._generator).random(16)
        slots, importance = (uniform * filled).astype(int), np.ones(16)
        if prioritized:
            slots = np.searchsorted(priorities.cumsum(), (np.arange(16) + uniform) / 16 * priorities.sum())
            importance = (filled * priorities[slots] / priorities.sum()) ** -(0.4 + 0.6 * 0.4)
        with mock.patch("numpy.random.randint", side_effect=[slots // 2, slots % 2]):
            ours.train(1, 16)
        ours._generator.random(16 if backend == "torch" and not prioritized else 0)
        errors = dqn_by_the_papers(other, slots, importance / importance.max())
        priorities[slots] = (np.abs(errors) + 1e-6) ** 0.6
        if prioritized:  # so that rounding cannot tip a later draw into the next slot
            tree = Priorities.of(ours.replay_buffer)._tree
            np.testing.assert_allclose(tree[len(tree) // 2 :][:filled], priorities, atol=2e-3)
            priorities = tree[len(tree) // 2 :][:filled].copy()
    if steps == 1:
        assert_same_gradients(ours, other)
    else:
        assert relative_error(flat_parameters(ours.policy) - before, flat_parameters(other.policy) - before) < 2e-3


@pytest.mark.parametrize("normalize", [False, True])
def test_td3_collects_what_sb3_collects(normalize):
    buffers = []
    for algorithm in (TD3, sb3.TD3):
        venv = make_vec_env(lambda: Noise(box(3), box(2, low=1, high=5)), 2)
        noise = NormalActionNoise(np.zeros(2), np.full(2, 0.7))
        arguments = {"action_noise": noise, "learning_starts": 20, "gradient_steps": 0, "buffer_size": 150, "seed": 0}
        model = algorithm("MlpPolicy", VecNormalize(venv) if normalize else venv, **arguments).learn(200)
        buffers.append(vars(model.replay_buffer) | {"episodes": model._episode_num})
    for name in ("observations", "next_observations", "actions", "rewards", "dones", "timeouts", "pos", "episodes"):
        np.testing.assert_allclose(buffers[0][name], buffers[1][name], atol=1e-5, err_msg=name)


def test_sac_acts_with_its_policys_distribution():
    model = SAC(
        "MlpPolicy", Noise(box(1, low=1, high=1.001), box(1)), learning_starts=0, gradient_steps=0, seed=0
    ).learn(4000)
    expected = model.actor(torch.ones(20_000, 1)).detach().flatten()
    np.testing.assert_allclose(
        *(np.quantile(x, [0.1, 0.5, 0.9]) for x in (model.replay_buffer.actions[:4000], expected)), atol=0.04
    )


def test_dqn_explores_and_copies_its_target_as_sb3_does():
    models = []
    for algorithm in (DQN, sb3.DQN):
        arguments = {
            "exploration_initial_eps": 0.4,
            "exploration_final_eps": 0.4,
            "target_update_interval": 700,
            "tau": 0.25,
        }
        model = algorithm(
            "MlpPolicy", Noise(box(1, low=1, high=1.001), spaces.Discrete(4)), gradient_steps=0, seed=0, **arguments
        )
        for parameter in model.q_net_target.parameters():
            parameter.data.zero_()
        models.append(model.learn(4000))
    np.testing.assert_allclose(*(flat_parameters(model.q_net_target) for model in models), atol=1e-6)
    shares = np.bincount(models[0].replay_buffer.actions[100:4000].ravel()) / 3900
    np.testing.assert_allclose(
        shares, 0.1 + 0.6 * (np.arange(4) == models[0].predict(np.ones(1), deterministic=True)[0]), atol=0.025
    )
