"""What holds a learner to recorded data."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch

from rlathlon.algorithms import DDPG, DQN, QRDQN, SAC, TD3, TQC, CrossQ
from rlathlon.algorithms.buffers.experience import Episode
from rlathlon.algorithms.buffers.replay import torch_batch
from tests.helpers import Noise, box, on_the_torch_path

STATE = np.ones(1, np.float32)


def quick(kind, **changes):
    actions = gym.spaces.Discrete(3) if issubclass(kind, DQN | QRDQN) else box(1, low=-1.0, high=1.0)
    arguments = {"batch_size": 64, "learning_rate": 5e-3, "train_freq": 1, "buffer_size": 500, "seed": 0}
    return kind("MlpPolicy", Noise(box(1), actions), policy_kwargs={"net_arch": [16]}, **arguments | changes)


def bandit(actions, rewards):
    """Episodes of one step, all from the same state."""
    ends = np.ones(1, bool), np.zeros(1, bool)
    pairs = zip(actions, rewards, strict=True)
    return [Episode(np.array([STATE, STATE]), np.array([action]), np.array([pay]), *ends) for action, pay in pairs]


def offline(model, data, steps=600, **arguments):
    model.preload(data, offline=True, **arguments)
    return model.learn(steps)


@pytest.mark.parametrize("kind", [DQN, QRDQN])
@pytest.mark.parametrize(("constraint", "choice"), [("none", 2), ("usual", 1), ("cloning", 0)])
def test_what_a_q_learner_chooses(kind, constraint, choice):
    """Action 0 is the commonest and costs most. Action 2 is missing, so its value stays near its first, 0."""
    model = offline(
        quick(kind, batch_size=256), bandit([0] * 11 + [1] * 9, [-9.0] * 11 + [-3.0] * 9), constraint=constraint
    )
    assert (model.predict(STATE, deterministic=True)[0], model.backend) == (choice, "compiled")


def test_cloning_gives_the_datas_frequencies():
    model = offline(quick(DQN, batch_size=512), bandit([0] * 6 + [1] * 3 + [2], [0.0] * 10), constraint="cloning")
    assert model.q_net(torch.ones(1, 1)).softmax(1)[0].tolist() == pytest.approx([0.6, 0.3, 0.1], abs=0.04)


def narrow_data():
    """The reward rises with the action, of which the data has only those near 0."""
    actions = np.linspace(-0.2, 0.2, 41)
    return bandit(actions[:, None], 10 + actions)


@pytest.mark.parametrize("kind", [DDPG, TD3, SAC, TQC, CrossQ])
def test_an_actor_stays_with_the_data_unless_told_otherwise(kind):
    """With Q = 10 + a, the minimum of (a - data)^2 - 2.5 Q / |Q| is at a = 0.125."""
    models = [offline(quick(kind), narrow_data(), 1500, constraint=each) for each in ("usual", "cloning")]
    usual, cloned = (model.predict(STATE, deterministic=True)[0].item() for model in models)
    assert (usual, cloned) == (pytest.approx(0.125, abs=0.07), pytest.approx(0, abs=0.04))
    if kind is DDPG:
        assert offline(quick(kind), narrow_data(), 1500, constraint="none").predict(STATE)[0].item() > 0.9


@pytest.mark.parametrize("kind", [SAC, TQC, CrossQ])
@pytest.mark.parametrize("constraint", ["usual", "cloning"])
@pytest.mark.parametrize(("ent_coef", "expected"), [("auto", 1e-3), (0.5, 0.5)])
def test_imitation_does_not_drive_the_temperature_up(kind, constraint, ent_coef, expected):
    model = offline(quick(kind, ent_coef=ent_coef), narrow_data(), 50, constraint=constraint)
    assert (model.backend, model.logger.name_to_value["train/ent_coef"]) == ("compiled", pytest.approx(expected))


def test_the_continuous_penalty_estimates_the_integral():
    """With Q = 2a, the logarithm of the integral of exp(Q) from -1 to 1 is log sinh 2."""
    model = offline(quick(SAC, cql_alpha=1.0), bandit([[0.25]], [0.0]), 1)
    model._values_by_critic = lambda observations, actions: torch.cat([2 * actions] * 2, dim=1)
    torch.manual_seed(0)
    gap = model._conservative_gap(torch_batch(model.replay_buffer, None, np.zeros(4000, int)))
    assert gap.item() / 2 == pytest.approx(np.log(np.sinh(2)) - 0.5, abs=0.15)  # 12 draws leave it a little low


@pytest.mark.parametrize("kind", [SAC, TQC, CrossQ])
def test_the_continuous_penalty_is_compiled_as_in_torch(kind):
    ours, reference = quick(kind, cql_alpha=5.0), on_the_torch_path(quick(kind, cql_alpha=5.0))
    states = np.random.default_rng(0).normal(size=(41, 2, 1)).astype(np.float32)  # equal ones upset a batch norm
    data = [Episode(seen, *episode[1:]) for seen, episode in zip(states, narrow_data(), strict=True)]
    logs, expected = (dict(offline(model, data, 4).logger.name_to_value) for model in (ours, reference))
    assert (ours.backend, "train/cql_loss" in logs, "train/bc_loss" in logs) == ("compiled", True, False)
    assert logs == pytest.approx(expected, rel=2e-3, abs=1e-4)


def test_the_continuous_penalty_keeps_sac_with_the_data():
    models = quick(SAC, cql_alpha=5.0, ent_coef=1e-3), quick(SAC, ent_coef=1e-3)
    offline(models[0], narrow_data(), 1500), offline(models[1], narrow_data(), 1500, constraint="none")
    held, free = (model.predict(STATE, deterministic=True)[0].item() for model in models)
    assert abs(held) < 0.25 < 0.7 < free


def test_a_loss_of_ones_own_is_held_too():
    class Greedy(TD3):
        def actor_loss(self, batch):
            return {"mine": -self.critic(batch.observations, self.actor(batch.observations))[0].mean()}

    class Squared(DQN):
        def loss(self, batch):
            return {"mine": self.td_errors(batch).square().mean()}

    assert offline(quick(Greedy), narrow_data(), 1500).predict(STATE)[0].item() == pytest.approx(0.125, abs=0.07)
    assert offline(quick(Squared), bandit([0, 1], [-9.0, -3.0])).predict(STATE, deterministic=True)[0] == 1


def test_the_constraint_is_not_saved_with_the_model():
    offline(quick(TD3), narrow_data(), 4).save("model")
    loaded = TD3.load("model", Noise(box(1), box(1, low=-1.0, high=1.0))).learn(20)
    assert {"train/actor_loss", "train/bc_loss"} & loaded.logger.name_to_value.keys() == {"train/actor_loss"}


class OwnTrain(TD3):
    def train(self, gradient_steps, batch_size=100):
        stable_baselines3.TD3.train(self, gradient_steps, batch_size)


@pytest.mark.parametrize(
    ("kind", "settings", "arguments", "message"),
    [
        (TD3, {}, {"constraint": "none"}, "for offline learning only"),
        (TD3, {}, {"constraint": "clone", "offline": True}, "'usual', 'none' or 'cloning'"),
        (TD3, {"bc_alpha": 1}, {"constraint": "none", "offline": True}, "contradicts"),
        (OwnTrain, {}, {"constraint": "cloning", "offline": True}, "own train"),
    ],
)
def test_what_would_have_no_effect_is_refused(kind, settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        quick(kind, **settings).preload(narrow_data(), **arguments)
