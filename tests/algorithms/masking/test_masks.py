"""sb3-contrib's MaskablePPO is the oracle for PPO, and value iteration for DQN."""

import copy
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

import rlathlon
from rlathlon.algorithms import A2C, DQN, PPO, QRDQN, TRPO, SelfPlay
from rlathlon.algorithms.binding.acting import actor
from rlathlon.algorithms.masking.masks import heeds_masks, mask_reader
from rlathlon.common.vec_env import LeanVecEnv
from tests.helpers import Noise, box, flat_parameters, in_sb3s_loops, relative_error
from tests.user_code import OtherAdam

PATHS = {"compiled": torch.optim.Adam, "torch": OtherAdam}
both_paths = pytest.mark.parametrize("path", PATHS)


class Picky(Noise):
    """It fails on an illegal action."""

    def __init__(self, action_space):
        super().__init__(box(3), action_space)
        self._sizes = action_space.nvec if action_space.shape else [action_space.n]

    def action_masks(self):
        return np.concatenate(self._legal)

    def _draw(self):
        self._legal = [self.np_random.permutation(n) <= self.np_random.integers(n) for n in self._sizes]

    def reset(self, **keywords):
        result = super().reset(**keywords)
        self._draw()
        return result

    def step(self, action):
        assert all(legal[part] for legal, part in zip(self._legal, np.atleast_1d(action), strict=True))
        self._draw()
        return super().step(action)


def small(path, **more):
    return {"policy_kwargs": {"net_arch": [16], "optimizer_class": PATHS[path]}, "seed": 0, "device": "cpu"} | more


@both_paths
@pytest.mark.parametrize("space", [spaces.Discrete(2), spaces.Discrete(9), spaces.MultiDiscrete([3, 5])], ids=str)
def test_ppo_updates_as_maskable_ppo_does(path, space):
    arguments = {"n_steps": 24, "batch_size": 16, "n_epochs": 2, "ent_coef": 0.1, "learning_rate": 0.01}
    ours, stock = (
        algorithm("MlpPolicy", make_vec_env(lambda: Picky(space), 2), **small(path, **arguments))
        for algorithm in (PPO, MaskablePPO)
    )
    ours.collect_rollouts(ours.env, ours._setup_learn(100)[1], ours.rollout_buffer, 24)
    stock._setup_learn(100)
    stock.policy.load_state_dict(ours.policy.state_dict())
    for name in ("observations", "actions", "values", "log_probs", "advantages", "returns", "action_masks"):
        getattr(stock.rollout_buffer, name)[:] = getattr(ours.rollout_buffer, name)
    stock.rollout_buffer.full, before = True, flat_parameters(ours.policy)
    with mock.patch("numpy.random.permutation", copy.deepcopy(ours._generator).permutation):
        stock.train()
    with mock.patch("numpy.random.permutation", copy.deepcopy(ours._generator).permutation):
        ours.train()
    assert ours.backend == path
    assert relative_error(flat_parameters(ours.policy) - before, flat_parameters(stock.policy) - before) < 1e-3
    for key in ("entropy_loss", "policy_gradient_loss", "approx_kl"):
        logged = [model.logger.name_to_value[f"train/{key}"] for model in (ours, stock)]
        assert logged[0] == pytest.approx(logged[1], rel=1e-3, abs=1e-6)


@both_paths
@pytest.mark.parametrize(
    ("algorithm", "arguments"),
    [
        (A2C, {}),
        (PPO, {"n_steps": 32}),
        (TRPO, {"n_steps": 64}),
        (QRDQN, {"learning_starts": 60, "exploration_final_eps": 0.5, "double_q": True}),
        (DQN, {"learning_starts": 60, "exploration_final_eps": 0.5, "dueling": True, "prioritized_replay": True}),
    ],
)
def test_no_illegal_action_in_training_or_after_it(path, algorithm, arguments):
    venv = make_vec_env(lambda: Picky(spaces.Discrete(6)), 2)
    algorithm("MlpPolicy", venv, **small(path, **arguments)).learn(256).save("model")
    model = algorithm.load("model")
    assert heeds_masks(model)
    for deterministic in (True, False):
        evaluate_policy(model, venv, 5, deterministic=deterministic)
    observations, legal = venv.reset(), mask_reader(venv)()
    expected = model.predict(observations, deterministic=True, action_masks=legal)[0]
    assert actor(model, deterministic=True)()(observations, legal).tolist() == expected.tolist()
    with pytest.warns(UserWarning, match="may act illegally"):
        model.predict(observations)
    with pytest.raises(AssertionError):
        algorithm("MlpPolicy", venv, use_masking=False, **small(path, **arguments)).learn(256)


def test_masks_come_from_other_processes_too():
    venv = make_vec_env(
        lambda: Picky(spaces.Discrete(6)), 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"}
    )
    try:
        assert PPO("MlpPolicy", venv, n_steps=32).learn(64).trained_with_masks
    finally:
        venv.close()


def test_sampled_actions_follow_the_softmax_over_the_legal_ones():
    model = PPO("MlpPolicy", Picky(spaces.Discrete(4)), n_steps=8000, seed=0)
    with torch.no_grad():
        model.policy.action_net.weight.zero_()
        model.policy.action_net.bias.copy_(torch.tensor([1.0, 5.0, 3.0, 9.0]).log())
    legal, observations = np.tile([True, False, True, False], (8000, 1)), np.zeros((8000, 3), np.float32)
    env = model.env.envs[0].unwrapped
    env._draw = lambda: setattr(env, "_legal", legal[:1])
    model.collect_rollouts(model.env, model._setup_learn(8000)[1], model.rollout_buffer, 8000)
    for actions in (
        model.rollout_buffer.actions.ravel().astype(int),
        model.predict(observations, action_masks=legal)[0],
    ):
        assert np.bincount(actions, minlength=4) / 8000 == pytest.approx([0.25, 0, 0.75, 0], abs=0.015)


class Tempting(gym.Env):
    """States 0 and 1 take turns. Action 1 pays 1, but is legal only in state 0. The time limit falls in either."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def action_masks(self):
        return [True, self._state == 0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._state = 0
        return 0, {}

    def step(self, action):
        self._state = 1 - self._state
        return self._state, float(action), False, self.np_random.random() < 0.4, {}


@both_paths
@pytest.mark.parametrize("options", [{}, {"double_q": True}, {"n_steps": 2}])
def test_dqn_bootstraps_from_legal_actions_only(path, options):
    arguments = {
        "gamma": 0.5,
        "learning_rate": 0.05,
        "target_update_interval": 20,
        "train_freq": 2,
        "learning_starts": 40,
    }
    policy = {"net_arch": [], "optimizer_class": PATHS[path]}
    model = DQN("MlpPolicy", LeanVecEnv([Tempting]), policy_kwargs=policy, seed=0, **arguments | options)
    model.exploration_schedule = lambda _: 0.0
    with torch.no_grad():  # a huge value for the illegal action, and a good one for the best
        model.q_net.q_net[0].weight[1] = torch.tensor([5.0, 100.0])
    model.learn(700)
    q = model.q_net(torch.tensor([0, 1])).detach()
    assert model.backend == path
    assert [q[0, 1], q[1, 0]] == pytest.approx([4 / 3, 2 / 3], abs=0.05)
    assert q[1, 1] > 50


@pytest.mark.parametrize(("algorithm", "path"), [(PPO, "compiled"), (PPO, "torch"), (MaskablePPO, "torch")])
def test_snapshots_stay_as_the_learner_was(algorithm, path):
    venv, self_play = (
        rlathlon.make_vec("board/TicTacToe", 2, seed=0, opponent="self"),
        SelfPlay(every=64, keep=2, noise=0),
    )
    model = algorithm("MlpPolicy", venv, **small(path, n_steps=32, n_epochs=2, learning_rate=0.05))
    boards = np.random.default_rng(0).integers(2, size=(40, 3, 3, 2))
    legal = np.arange(9) != np.arange(40)[:, None] % 9
    model.learn(192, self_play)
    then = model.predict(boards, deterministic=True, action_masks=legal)[0].tolist()
    model.learn(64, self_play, reset_num_timesteps=False)
    _, _, newest = venv.envs[0]._opponents
    assert [snapshot["step"] for snapshot in self_play.state()] == [128, 192]
    assert [newest(board, mask, np.random.default_rng(0)) for board, mask in zip(boards, legal, strict=True)] == then
    assert model.predict(boards, deterministic=True, action_masks=legal)[0].tolist() != then


class OwnTrain(PPO):
    def train(self):
        stable_baselines3.PPO.train(self)


class WholeBuffer(PPO):
    def train(self):
        buffer = self.rollout_buffer
        observations, actions = (torch.as_tensor(rows).flatten(0, 1) for rows in (buffer.observations, buffer.actions))
        log_probs = self.policy.evaluate_actions(observations, actions.flatten())[1]
        self.logger.record(
            "train/approx_kl", (log_probs - torch.as_tensor(buffer.log_probs).flatten()).abs().max().item()
        )


class CallsOurs(PPO):
    def train(self):
        super().train()


@pytest.mark.parametrize("algorithm", [OwnTrain, WholeBuffer, CallsOurs])
def test_a_users_own_train_updates_with_the_masks(algorithm):
    venv = rlathlon.make_vec("board/TicTacToe", 2, seed=0)
    model = algorithm("MlpPolicy", venv, learning_rate=1e-9, n_steps=64, batch_size=32, seed=0).learn(256)
    assert model.logger.name_to_value["train/approx_kl"] == pytest.approx(0, abs=1e-6)
    assert model.backend == ("compiled" if algorithm is CallsOurs else "torch")
    model.save("model")


def test_a_train_that_cannot_be_masked_is_refused():
    class Slices(PPO):
        def train(self):
            self.policy.get_distribution(
                torch.as_tensor(self.rollout_buffer.observations[:5, 0])
            ).entropy().sum().backward()
            self.policy.optimizer.step()

    with pytest.raises(ValueError, match="has learnt without the action masks"):
        Slices("MlpPolicy", Picky(spaces.Discrete(4)), n_steps=64).learn(64)


@pytest.mark.parametrize("space", [spaces.Discrete(6), spaces.MultiDiscrete([3, 5])], ids=str)
@pytest.mark.parametrize("stride", [1, 2])
def test_trpo_takes_the_step_that_autograd_takes_on_the_masked_policy(space, stride):
    arguments = small("compiled", n_steps=64, batch_size=64, cg_max_steps=3, sub_sampling_factor=stride)
    ours, in_torch = (TRPO("MlpPolicy", make_vec_env(lambda: Picky(space), 2), **arguments) for _ in range(2))
    for model in (ours, in_torch):
        model.collect_rollouts(model.env, model._setup_learn(100)[1], model.rollout_buffer, 64)
    before = flat_parameters(ours.policy.action_net)
    # sb3-contrib starts its conjugate gradients from noise.
    with (
        mock.patch("numpy.random.permutation", copy.deepcopy(ours._generator).permutation),
        mock.patch("torch.randn_like", torch.zeros_like),
    ):
        in_sb3s_loops(in_torch).train()
    ours.train()
    steps = [flat_parameters(model.policy.action_net) - before for model in (ours, in_torch)]
    assert relative_error(*steps) < 1e-2
    assert 0 < ours.logger.name_to_value["train/kl_divergence_loss"] < ours.target_kl
