"""sb3-contrib's RecurrentPPO is the oracle, on the same rollout and the same minibatches."""

import copy
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib as contrib
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy as evaluate_unmasked

from rlathlon.algorithms import RecurrentPPO
from rlathlon.algorithms.advising.callback import teacher_of
from rlathlon.algorithms.binding.acting import actor, deterministic_actor
from rlathlon.algorithms.buffers.sequences import STATES
from rlathlon.algorithms.masking.masks import mask_reader
from tests.algorithms.masking.test_masks import Picky
from tests.algorithms.test_on_policy_against_sb3 import assert_same_logs
from tests.helpers import Noise, box, flat_parameters, in_sb3s_loops, on_the_torch_path, relative_error

critics = st.sampled_from([{}, {"enable_critic_lstm": False}, {"enable_critic_lstm": False, "shared_lstm": True}])
networks = st.builds(
    lambda units, layers, critic: {"lstm_hidden_size": units, "n_lstm_layers": layers, "net_arch": [5]} | critic,
    st.sampled_from([3, 20]),
    st.integers(1, 2),
    critics,
)
observation_spaces = st.sampled_from([box(3), spaces.Dict(a=box(2), b=spaces.Discrete(3))])
action_spaces = st.sampled_from([spaces.Discrete(3), spaces.MultiDiscrete([2, 3]), box(2)])


def built(kind, observation_space, action_space, **arguments):
    venv = make_vec_env(lambda: Noise(copy.deepcopy(observation_space), action_space), 2)
    policy = "MultiInputLstmPolicy" if isinstance(observation_space, spaces.Dict) else "MlpLstmPolicy"
    model = kind(policy, venv, n_steps=30, seed=0, device="cpu", **copy.deepcopy(arguments))
    return model, model._setup_learn(1000)[1]


def collect(model, callback):
    model.collect_rollouts(model.env, callback, model.rollout_buffer, 30)


@settings(max_examples=12)
@given(observation_spaces, action_spaces, networks, st.sampled_from([16, 60]), st.booleans())
def test_50_updates(observation_space, action_space, network, batch_size, is_compiled):
    arguments = {"policy_kwargs": network, "batch_size": batch_size, "n_epochs": 12, "ent_coef": 0.05}
    arguments["use_sde"] = isinstance(action_space, spaces.Box) and batch_size == 16
    (ours, callback), (stock, _) = (
        built(kind, observation_space, action_space, **arguments) for kind in (RecurrentPPO, contrib.RecurrentPPO)
    )
    assert ours.backend == "compiled"
    for _ in range(2):  # the second starts from states that are not 0
        collect(ours, callback)
    stock.rollout_buffer, before = copy.deepcopy(ours.rollout_buffer), flat_parameters(ours.policy)
    generator = copy.deepcopy(ours._generator)
    splits = [generator.integers(60) for _ in range(12)]
    for model in (stock, ours if is_compiled else in_sb3s_loops(ours)):
        with mock.patch("numpy.random.randint", side_effect=splits):
            model.train()
    assert relative_error(flat_parameters(ours.policy) - before, flat_parameters(stock.policy) - before) < 2e-3
    assert_same_logs(ours, stock)


@settings(max_examples=8)
@given(observation_spaces, networks)
def test_the_rollouts_are_those_that_sb3_contrib_collects_with_the_same_actions(observation_space, network):
    ours, stock = (
        built(kind, observation_space, spaces.Discrete(3), policy_kwargs=network)
        for kind in (RecurrentPPO, contrib.RecurrentPPO)
    )
    for _ in range(2):
        collect(*ours)
        actions = torch.as_tensor(ours[0].rollout_buffer.actions[..., 0]).long()
        with mock.patch("torch.distributions.Categorical.sample", side_effect=actions):
            collect(*stock)
        for name in ("rewards", "episode_starts", "values", "log_probs", "advantages", "returns", *STATES):
            got, expected = (getattr(model.rollout_buffer, name) for model, _ in (ours, stock))
            np.testing.assert_allclose(got, expected, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("kind", [RecurrentPPO, contrib.RecurrentPPO])
@pytest.mark.parametrize("action_space", [spaces.Discrete(9), box(2)])
def test_an_episodes_actor_remembers_as_predict_does(kind, action_space):
    model, _ = built(kind, box(3), action_space, policy_kwargs={"lstm_hidden_size": 8, "ortho_init": False})
    new_actor, seen = actor(model, deterministic=True), 20 * np.random.default_rng(0).normal(size=(20, 1, 3))
    with torch.no_grad():
        for weight in model.policy.parameters():
            weight *= 5
    state, expected = None, []
    for observations in seen:
        actions, state = model.predict(observations, state, deterministic=True)
        expected.append(actions)
    assert deterministic_actor(model) is not None
    assert not np.allclose(expected, [model.predict(each, deterministic=True)[0] for each in seen], atol=1e-3)
    for act in (new_actor() for _ in range(2)):
        np.testing.assert_allclose([act(observations) for observations in seen], expected, atol=1e-3)


@pytest.mark.parametrize("path", [lambda model: model, on_the_torch_path, in_sb3s_loops])
def test_masks_hold_in_acting_and_in_the_update(path):
    venv, network = make_vec_env(lambda: Picky(spaces.Discrete(6)), 2), {"lstm_hidden_size": 8}
    model = RecurrentPPO("MlpLstmPolicy", venv, n_steps=32, batch_size=24, learning_rate=1e-9, policy_kwargs=network)
    path(model).learn(128)
    assert model.logger.name_to_value["train/approx_kl"] == pytest.approx(0, abs=1e-6)
    for deterministic in (True, False):
        act, observations = actor(model, deterministic=deterministic)(), venv.reset()
        for _ in range(30):  # an illegal action fails
            observations = venv.step(act(observations, mask_reader(venv)()))[0]
    with pytest.raises(AssertionError), pytest.warns(UserWarning, match="may act illegally"):
        evaluate_unmasked(model, venv, 20)


class Cue(gym.Env):
    """The first observation says which action will pay, four steps later."""

    observation_space, action_space = box(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue, self._steps = self.np_random.integers(2), 0
        return np.float32([2 * self._cue - 1]), {}

    def step(self, action):
        self._steps += 1
        return np.float32([0]), float(self._steps == 4 and action == self._cue), self._steps == 4, False, {}


def test_it_learns_to_remember():
    arguments = {"n_steps": 64, "learning_rate": 5e-3, "policy_kwargs": {"lstm_hidden_size": 8, "net_arch": []}}
    RecurrentPPO("MlpLstmPolicy", make_vec_env(Cue, 4), seed=0, **arguments).learn(5000).save("model")
    assert evaluate_unmasked(contrib.RecurrentPPO.load("model"), make_vec_env(Cue), 40)[0] == 1  # guessing scores 0.5


def test_it_cannot_advise():
    with pytest.raises(ValueError, match="recurrent teacher"):
        teacher_of(built(RecurrentPPO, box(3), spaces.Discrete(2))[0])
