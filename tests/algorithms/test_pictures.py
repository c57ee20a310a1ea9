"""Networks with convolutions on the tape, with stock SB3 as the oracle, and in bfloat16."""

import copy

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import VecNormalize

from rlathlon import algorithms
from rlathlon.algorithms import A2C, DQN, PPO, PQN, SAC, TD3, TRPO, SmallCNN
from rlathlon.algorithms.binding.acting import actor
from rlathlon.common.vec_env import LeanVecEnv
from tests.algorithms import test_off_policy_against_sb3 as off_policy
from tests.algorithms import test_on_policy_against_sb3 as on_policy
from tests.helpers import Noise, box, flat_parameters, in_sb3s_loops, on_the_torch_path, relative_error
from tests.user_code import Reach


def picture(*shape):
    return box(*shape, dtype=np.uint8, low=0, high=255)


SMALL = {"features_extractor_class": SmallCNN, "features_extractor_kwargs": {"channels": 8, "features_dim": 64}}
NATURE = {"features_extractor_class": NatureCNN, "features_extractor_kwargs": {"features_dim": 32}}
VIEWS = {
    "stacked frames": (picture(4, 40, 36), NATURE),
    "colour, channels last": (picture(17, 15, 3), SMALL),
    "planes": (box(5, 6, 7, dtype=np.uint8, low=0, high=1), SMALL),
    "with numbers": (spaces.Dict(picture=picture(1, 36, 36), state=box(3)), {}),
}


def settings_for(view):
    space, network = copy.deepcopy(VIEWS[view])
    return space, network | {"net_arch": [16]}


@pytest.mark.parametrize("view", list(VIEWS)[:3])
@pytest.mark.parametrize(("pair", "own"), [((PPO, sb3.PPO), {"n_epochs": 1, "batch_size": 50}), ((A2C, sb3.A2C), {})])
def test_on_policy_gradients(view, pair, own):
    space, network = settings_for(view)
    ours, stock = on_policy.twins(space, spaces.Discrete(4), pair=pair, policy_kwargs=network, **own)
    on_policy.train_both(ours, stock)
    on_policy.assert_same_gradients(ours, stock)
    on_policy.assert_same_logs(ours, stock)


def test_a_step_of_trpo():
    space, network = settings_for("colour, channels last")
    own = {"batch_size": 50, "cg_max_steps": 3, "n_critic_updates": 1, "target_kl": 0.05, "policy_kwargs": network}
    ours, stock = on_policy.twins(space, spaces.Discrete(4), pair=(TRPO, sb3_contrib.TRPO), **own)
    before = flat_parameters(stock.policy.features_extractor)
    on_policy.train_both(ours, stock)
    changes = [flat_parameters(model.policy.features_extractor) - before for model in (ours, stock)]
    assert changes[1].any()
    assert relative_error(*changes) < 1e-2


@pytest.mark.parametrize(
    ("pair", "view", "own"),
    [
        ((DQN, sb3.DQN), "stacked frames", {"n_steps": 3, "buffer_size": 90}),
        ((DQN, sb3.DQN), "planes", {"buffer_size": 200}),
        ((SAC, sb3.SAC), "colour, channels last", {"buffer_size": 200}),
        ((TD3, sb3.TD3), "colour, channels last", {"buffer_size": 200, "policy_delay": 1}),
    ],
)
def test_off_policy_gradients(pair, view, own):
    space, network = settings_for(view)
    ours, stock = off_policy.twins(
        pair, space, spaces.Discrete(3) if pair[0] is DQN else box(2), policy_kwargs=network, **own
    )
    off_policy.compare(ours, stock, pair[1].train, 1, 13)


def model_on(view, algorithm, **arguments):
    space, network = settings_for(view)
    actions = box(2) if algorithm.__name__ in ("SAC", "TQC", "TD3", "DDPG", "CrossQ") else spaces.Discrete(4)
    venv = make_vec_env(lambda: Noise(copy.deepcopy(space), actions), 2)
    on_policy_ = issubclass(algorithm, sb3.common.on_policy_algorithm.OnPolicyAlgorithm)
    quick = {"n_steps": 16} if on_policy_ else {"buffer_size": 99, "learning_starts": 16, "batch_size": 8}
    quick |= {"batch_size": 32} if on_policy_ and algorithm is not A2C else {}
    policy = next(
        name for name in algorithm.policy_aliases if name.startswith("MultiInput" if view == "with numbers" else "Mlp")
    )
    return algorithm(policy, venv, seed=0, policy_kwargs=network, **quick | arguments)


@pytest.mark.parametrize(
    ("name", "view"),
    [("PPO", "with numbers"), ("DQN", "with numbers"), ("PQN", "stacked frames"), ("QRDQN", "colour, channels last"),
     ("RecurrentPPO", "colour, channels last"), ("TQC", "colour, channels last")],
)  # fmt: skip
def test_the_tape_learns_what_torch_does(name, view):
    compiled, eager = (model_on(view, getattr(algorithms, name), learning_rate=1e-5) for _ in range(2))
    assert compiled.backend == "compiled"
    before = flat_parameters(eager.policy)
    changes = [flat_parameters(model.learn(32).policy) - before for model in (compiled, on_the_torch_path(eager))]
    assert changes[1].any()
    assert relative_error(*changes) < 0.02


class ReachInView(Reach):
    observation_space = spaces.Dict(dict(Reach.observation_space) | {"observation": picture(36, 36, 3)})

    def _seen(self):
        return super()._seen() | {"observation": self.np_random.integers(0, 256, (36, 36, 3), np.uint8)}


def test_hindsight_with_pictures_learns_what_torch_does():
    own = {"buffer_size": 99, "learning_starts": 24, "batch_size": 8, "learning_rate": 1e-5, "seed": 0}
    own |= {"replay_buffer_class": sb3.HerReplayBuffer, "policy_kwargs": {"net_arch": [16]}}
    compiled, eager = (SAC("MultiInputPolicy", ReachInView(), **copy.deepcopy(own)) for _ in range(2))
    assert compiled.backend == "compiled"
    before = flat_parameters(eager.policy)
    changes = [flat_parameters(model.learn(32).policy) - before for model in (compiled, on_the_torch_path(eager))]
    assert changes[1].any()
    assert relative_error(*changes) < 0.02


@pytest.mark.parametrize("is_watched", [False, True])
def test_values_from_acting_are_the_critics(is_watched):
    class Check(BaseCallback):
        def _on_rollout_end(self):
            buffer = self.model.rollout_buffer
            with torch.no_grad():
                expected = self.model.policy.predict_values(torch.as_tensor(buffer.observations).flatten(0, 1))
            np.testing.assert_allclose(buffer.values.ravel(), expected.ravel(), atol=1e-4)
            checked.append(expected.std() > 1e-3)

        def _on_step(self):
            return True

    class Watching(Check):
        def _on_step(self):
            expected = self.model.policy.predict_values(self.locals["obs_tensor"]).detach()
            torch.testing.assert_close(self.locals["values"], expected, atol=1e-4, rtol=0)
            return True

    checked, model = [], model_on("stacked frames", PPO, n_epochs=1)
    assert model._values_while_acting()
    model.learn(64, Watching() if is_watched else Check())
    assert checked == [True, True]


def test_sampled_actions_are_those_that_predict_draws():
    model = model_on("stacked frames", PPO)
    model.policy.action_net.weight.data *= 100
    pictures = [model.observation_space.sample()[None] for _ in range(60)]
    torch.manual_seed(1)
    expected = [model.predict(each)[0].tolist() for each in pictures]
    act, model.predict = actor(model, deterministic=False)(), None
    torch.manual_seed(1)
    assert [act(each).tolist() for each in pictures] == expected
    assert len(np.unique(expected)) > 1


@pytest.mark.parametrize("algorithm", [PPO, PQN, DQN, TRPO])
@pytest.mark.parametrize(
    "path", [lambda model: model, on_the_torch_path, in_sb3s_loops], ids=["tape", "eager", "SB3's"]
)
def test_bfloat16_is_honoured_on_every_path(algorithm, path):
    def learnt(precision):
        own = {"cg_max_steps": 2} if algorithm is TRPO else {} if algorithm is DQN else {"n_epochs": 1}
        model = path(model_on("colour, channels last", algorithm, precision=precision, **own))
        before = flat_parameters(model.policy)
        assert {weight.dtype for weight in model.learn(32).policy.parameters()} == {torch.float32}
        return flat_parameters(model.policy) - before

    assert 1e-4 < relative_error(learnt("bfloat16"), learnt("float32")) < 0.5


def test_a_file_keeps_its_precision_and_stays_sb3s(tmp_path):
    PPO("MlpPolicy", "CartPole-v1", precision="bfloat16").save(tmp_path / "model.zip")
    assert PPO.load(tmp_path / "model.zip").precision == "bfloat16"
    assert sb3.PPO.load(tmp_path / "model.zip").predict(np.zeros(4))[0] in (0, 1)


def test_a_precision_that_cannot_be_honoured_is_refused():
    class OwnUpdate(PPO):
        def train(self):
            pass

    with pytest.raises(ValueError, match="'float32' or 'bfloat16'"):
        PPO("MlpPolicy", "CartPole-v1", precision="float16")
    with pytest.raises(ValueError, match="no effect on OwnUpdate's own train"):
        OwnUpdate("MlpPolicy", "CartPole-v1", precision="bfloat16")


@pytest.mark.parametrize("space", [picture(36, 38, 3), spaces.Dict(picture=picture(36, 36, 3), state=box(2))])
@pytest.mark.parametrize("deterministic", [True, False])
def test_evaluation_turns_pictures_as_predict_does(space, deterministic):
    space.seed(0)
    policy = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "CnnPolicy"
    model = PPO(policy, Noise(space, spaces.Discrete(9)), n_steps=8, batch_size=8, seed=0)
    batch = LeanVecEnv([lambda: Noise(space, model.action_space)] * 40).reset()
    with torch.no_grad():  # so that the pictures decide, and not what they have in common
        model.policy.action_net.weight *= 1000
        model.policy.action_net.bias -= model.policy.get_distribution(
            model.policy.obs_to_tensor(batch)[0]
        ).distribution.logits.mean(0)
    act, found = actor(model, deterministic=deterministic)(), []
    for choose in (act, lambda seen: model.predict(seen, deterministic=deterministic)[0]):
        torch.manual_seed(0)
        found.append(choose(batch).tolist())
    assert found[0] == found[1]
    assert len(set(found[0])) > 3


def test_a_class_that_wraps_train_is_loaded_in_bfloat16(tmp_path):
    class Wrapping(PPO):
        def train(self):
            super().train()

    Wrapping("MlpPolicy", "CartPole-v1", n_steps=64, precision="bfloat16").learn(64).save(tmp_path / "model.zip")
    assert Wrapping.load(tmp_path / "model.zip").precision == "bfloat16"


def test_replay_refuses_pictures_that_a_normaliser_would_give_it_unturned():
    venv = VecNormalize(make_vec_env(lambda: Noise(picture(17, 15, 3), spaces.Discrete(2))), norm_obs=False)
    with pytest.raises(ValueError, match="in another shape"):
        DQN("CnnPolicy", venv, buffer_size=10, policy_kwargs=dict(SMALL))


@pytest.mark.parametrize("begins_in_torch", [False, True])
def test_the_optimiser_of_a2cs_atari_preset(begins_in_torch):
    network = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 0.3, "alpha": 0.5, "weight_decay": 0.01}}
    ours, stock = on_policy.twins(box(3), spaces.Discrete(4), pair=(A2C, sb3.A2C), policy_kwargs=network)
    before = flat_parameters(stock.policy)
    if begins_in_torch:  # as a run of release 0.1 did
        stock.train()
        ours.set_parameters(copy.deepcopy(stock.get_parameters()))
    for _ in range(5):
        on_policy.train_both(ours, stock)
    assert ours.backend == "compiled"
    assert relative_error(flat_parameters(ours.policy) - before, flat_parameters(stock.policy) - before) < 1e-3
