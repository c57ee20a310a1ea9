"""Subclasses with losses and networks of their own."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium.wrappers import TransformObservation
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from benchmarks.own_losses import MeanSAC, SmallValues
from rlathlon import algorithms
from rlathlon.algorithms import A2C, DDPG, DQN, PPO, SAC, TD3, TRPO
from tests.algorithms.test_every_algorithm import env_id, every_algorithm, quick, stock_class
from tests.helpers import Noise, box, flat_parameters, in_sb3s_loops, on_the_torch_path, relative_error


def test_a_term_of_zero_changes_no_bit():
    base, same, other = (
        kind(**quick("PPO"), **more).learn(256)
        for kind, more in ((PPO, {}), (SmallValues, {"shrink": 0}), (SmallValues, {}))
    )
    assert (same.backend, other.backend) == ("compiled", "compiled")
    assert flat_parameters(same.policy).tobytes() == flat_parameters(base.policy).tobytes()
    assert (flat_parameters(other.policy) != flat_parameters(base.policy)).any()
    assert other.logger.name_to_value["train/shrink"] > 0


@pytest.mark.parametrize("path", [lambda model: model, on_the_torch_path, in_sb3s_loops])
@pytest.mark.parametrize("base", [DQN, DDPG, TD3, SAC])
def test_a_target_of_ones_own_is_what_the_critics_learn(base, path):
    class Constant(base):
        def target(self, batch):
            return torch.full_like(batch.rewards, 7) + 0 * self.policy(batch.observations).sum()

    model = path(Constant(**quick(base.__name__, learning_rate=0.03, gradient_steps=30)))
    batch = model.learn(64).replay_buffer.sample(50)
    if base is DQN:
        values = model.q_net(batch.observations).gather(1, batch.actions)
    else:
        values = model.critic(batch.observations, batch.actions)[0]
    assert values.mean().item() == pytest.approx(7, abs=0.3)


def test_no_gradient_flows_through_a_target():
    model = MeanSAC(**quick("SAC")).learn(32)
    assert (model.backend, model.target(model.replay_buffer.sample(4)).requires_grad) == ("compiled", False)


@every_algorithm
def test_a_dict_of_one_vector_trains_as_that_vector(name):
    env = gym.make(env_id(name))
    wrapped = TransformObservation(env, lambda seen: {"x": seen}, gym.spaces.Dict(x=env.observation_space))
    kind, policy = getattr(algorithms, name), quick(name)["policy"].replace("Mlp", "MultiInput")
    plain, in_a_dict = (kind(**quick(name, **x)).learn(96) for x in ({}, {"env": wrapped, "policy": policy}))
    assert in_a_dict.backend == "compiled"
    np.testing.assert_allclose(flat_parameters(in_a_dict.policy), flat_parameters(plain.policy), atol=1e-7)


class Gated(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 6)
        self.frozen, self.gate = nn.Linear(space.shape[0], 6).requires_grad_(False), nn.Linear(space.shape[0], 6)
        self.norm = nn.LayerNorm(6)

    def forward(self, observations):
        return self.norm(self.frozen(observations)) * self.gate(observations).sigmoid()


@every_algorithm
def test_a_network_of_ones_own_is_compiled(name):
    network = {"net_arch": [8], "activation_fn": nn.GELU, "features_extractor_class": Gated}
    steps = []
    for path in (lambda model: model, on_the_torch_path):
        model = path(getattr(algorithms, name)(**quick(name, policy_kwargs=dict(network))))
        before = flat_parameters(model.policy)
        steps.append((model.learn(32).backend, flat_parameters(model.policy) - before))
    assert [backend for backend, _ in steps] == ["compiled", "torch"]
    assert relative_error(steps[0][1], steps[1][1]) < 1e-2


def test_bits_as_actions_and_a_mixed_dict_are_compiled():
    seen = gym.spaces.Dict(a=box(2, 2), b=gym.spaces.Discrete(3), c=gym.spaces.MultiDiscrete([2, 3]))
    ours, reference = (
        path(PPO(**quick("PPO", env=Noise(seen, gym.spaces.MultiBinary(3)), policy="MultiInputPolicy"))).learn(64)
        for path in (lambda model: model, on_the_torch_path)
    )
    assert ours.backend == "compiled"
    np.testing.assert_allclose(flat_parameters(ours.policy), flat_parameters(reference.policy), atol=1e-5)


@every_algorithm
def test_gradients_are_left_where_sb3_leaves_them(name):
    ours = getattr(algorithms, name)(**quick(name)).learn(64)
    stock = stock_class(name)
    has_one = [[w.grad is not None for w in x.policy.parameters()] for x in (ours, stock(**quick(name)).learn(64))]
    assert has_one[0] == has_one[1]
    assert any(weight.grad is not None and weight.grad.any() for weight in ours.policy.parameters())


class WithHeads(SAC):
    def own_networks(self):
        return {"reward_head": nn.Linear(3, 1)}

    def own_actor_networks(self):
        return {"action_head": nn.Linear(3, 1)}

    def critic_loss(self, batch):
        errors = self.reward_head(batch.observations) - batch.rewards
        self.log_value("worst_error", errors.abs().max())
        return super().critic_loss(batch) | {"reward_error": errors.square().mean()}

    def actor_loss(self, batch):
        return super().actor_loss(batch) | {"action_error": (self.action_head(batch.observations) - 1).square().mean()}


def test_networks_of_ones_own_are_trained_and_saved():
    model = WithHeads(**quick("SAC"))
    before = [flat_parameters(head) for head in (model.reward_head, model.action_head)]
    model.learn(64).save("model")
    assert {"train/worst_error", "train/reward_error", "train/action_error"} < model.logger.name_to_value.keys()
    loaded = WithHeads.load("model", gym.make("Pendulum-v1"))
    for first, name in zip(before, ("reward_head", "action_head"), strict=True):
        assert (first != flat_parameters(getattr(model, name))).all()
        np.testing.assert_array_equal(*(flat_parameters(getattr(each, name)) for each in (model, loaded)))
    assert loaded.learn(32).backend == "compiled"
    assert (flat_parameters(loaded.reward_head) != flat_parameters(model.reward_head)).all()


@pytest.mark.parametrize("path", [lambda model: model, on_the_torch_path, in_sb3s_loops])
@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda: nn.Linear(3, 1), lambda head, seen: head(seen)),
        (lambda: [nn.Linear(3, 1)], lambda heads, seen: heads[0](seen)),
        (lambda: torch.ones(1, requires_grad=True), torch.mul),
    ],
)
def test_weights_that_nothing_would_train_are_refused(make, use, path):
    class Forgetful(A2C):
        def loss(self, batch):
            own = use(self.head, batch.observations).square().mean() if self.num_timesteps > 64 else 0
            return super().loss(batch) | {"own": own}

    model = Forgetful(**quick("A2C"))
    model.head = make()
    with pytest.raises(ValueError, match=r"'head'.*own_networks"):
        path(model).learn(96)


def test_a_network_that_only_the_other_loss_reaches_is_refused():
    class MixedUp(WithHeads):
        def own_networks(self):
            return super().own_networks() | super().own_actor_networks()

        def own_actor_networks(self):
            return {}

    with pytest.raises(ValueError, match=r"'action_head'.*own_actor_networks"):
        MixedUp(**quick("SAC")).learn(32)


@pytest.mark.parametrize("path", [lambda model: model, on_the_torch_path])
def test_a_pass_that_is_first_used_without_gradients_still_trains(path):
    class Peeking(TD3):
        def critic_loss(self, batch):
            with torch.no_grad():
                actions, values = self.chosen_actions(batch), self.q_values(batch)
            assert [actions.requires_grad, values[0].requires_grad] == [False, False]
            return super().critic_loss(batch)

    peeking, plain = (path(kind(**quick("TD3"))).learn(64) for kind in (Peeking, TD3))
    np.testing.assert_array_equal(flat_parameters(peeking.policy), flat_parameters(plain.policy))


def test_the_backend_of_an_update_of_ones_own_is_torch():
    class Copied(PPO):
        def train(self):
            sb3.PPO.train(self)

    model = Copied(**quick("PPO"))
    assert [model.backend, model.learn(32).backend] == ["torch", "torch"]


@pytest.mark.parametrize(
    ("base", "hook", "result", "message"),
    [
        (PPO, "loss", torch.zeros(()), "by name"),
        (PPO, "loss", {"rows": torch.zeros(3)}, "take its mean"),
        (SAC, "loss", {}, "never calls. It has critic_loss, actor_loss, target"),
        (TRPO, "loss", {}, "no loss to override"),
        (SAC, "target", torch.zeros(16), r"target.*\(16,\).*column"),
        (TD3, "target", torch.zeros(16), r"target.*\(16,\).*column"),
    ],
)
def test_a_mistaken_hook_is_explained(base, hook, result, message):
    with pytest.raises((TypeError, ValueError), match=message):
        type("Own", (base,), {hook: lambda *_: result, "__module__": __name__})(**quick(base.__name__)).learn(32)
