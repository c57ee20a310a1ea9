"""Our classes where a program expects SB3's."""

import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.buffers import NStepReplayBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import LinearSchedule
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import rlathlon
from rlathlon.algorithms import DQN, PPO, SAC
from rlathlon.algorithms.binding.acting import deterministic_actor
from tests.helpers import Noise, box, flat_parameters, on_the_torch_path

QUICK = {"n_steps": 64, "n_epochs": 2, "seed": 0}


def test_it_learns_cartpole_as_stock_sb3_scores_it():
    PPO("MlpPolicy", "CartPole-v1", seed=0).learn(40_000).save("model")
    score, _ = evaluate_policy(sb3.PPO.load("model"), make_vec_env("CartPole-v1", seed=0), 5)
    assert score > 200  # random play scores 24


def test_stock_sb3_continues_our_file_without_rlathlon():
    venv = rlathlon.make_vec("classic/Pendulum", 2, 0, normalize=True)
    ours = PPO("MlpPolicy", venv, learning_rate=LinearSchedule(1e-3, 0, 1), **QUICK).learn(256)
    ours.save("model.zip")
    venv.save("statistics.pkl")
    torch.save([ours.get_parameters(), torch.tensor(venv.obs_rms.mean)], "expected.pt")
    code = """
import sys
sys.modules["rlathlon"] = sys.modules["numba"] = None
import torch, warnings
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
warnings.simplefilter("error", UserWarning)  # SB3 only warns about what it cannot unpickle
parameters, mean = torch.load("expected.pt")
venv = VecNormalize.load("statistics.pkl", make_vec_env("Pendulum-v1", 2))
assert (venv.obs_rms.mean == mean.numpy()).all()
model = PPO.load("model.zip", venv)
torch.testing.assert_close(model.get_parameters(), parameters, rtol=0, atol=0)
model.learn(128)
print({int(state["step"]) for state in model.policy.optimizer.state.values()})
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.strip() == "{12}", result.stderr


def test_we_continue_stock_sb3s_file():
    stock = sb3.PPO("MlpPolicy", "CartPole-v1", **QUICK).learn(128)
    stock.save("model")
    ours = PPO.load("model", gym.make("CartPole-v1"))
    assert ours.backend == "compiled"
    torch.testing.assert_close(ours.get_parameters(), stock.get_parameters(), rtol=0, atol=0)
    ours.learn(64, reset_num_timesteps=False)
    assert ours.num_timesteps == 192
    assert {int(state["step"]) for state in ours.policy.optimizer.state.values()} == {6}


def rebind_by_vector(model, source):
    nn.utils.vector_to_parameters(
        nn.utils.parameters_to_vector(source.policy.parameters()).detach(), model.policy.parameters()
    )
    model.policy.optimizer.load_state_dict(copy.deepcopy(source.policy.optimizer.state_dict()))


@pytest.mark.parametrize(
    "transfer", [rebind_by_vector, lambda model, source: model.set_parameters(copy.deepcopy(source.get_parameters()))]
)
def test_the_tapes_follow_weights_that_torch_replaces_between_rollouts(transfer):
    source = PPO("MlpPolicy", "CartPole-v1", **QUICK | {"seed": 1}).learn(128)

    class Transfer(BaseCallback):
        def _on_rollout_start(self):
            transfer(self.model, source)

        def _on_step(self):
            expected = source.policy.predict_values(self.locals["obs_tensor"])
            torch.testing.assert_close(self.locals["values"], expected.detach())
            return True

    model = PPO("MlpPolicy", "CartPole-v1", **QUICK).learn(64, Transfer())
    assert model.backend == "compiled"
    assert 0 < np.abs(flat_parameters(model.policy) - flat_parameters(source.policy)).max() < 1e-3
    assert {int(state["step"]) for state in model.policy.optimizer.state.values()} == {6}


class Spy(BaseCallback):
    def __init__(self, stop_at=None):
        super().__init__()
        self.calls, self.stop_at = [], stop_at

    def _note(self, hook, names=()):
        shapes = {name: (type(self.locals[name]), np.shape(self.locals[name])) for name in names}
        self.calls.append((hook, self.model.num_timesteps, self.model.rollout_buffer.pos, shapes))

    def _on_rollout_start(self):
        self._note("start")

    def _on_step(self):
        names = "actions clipped_actions new_obs rewards dones infos values log_probs obs_tensor n_steps rollout_buffer"
        self._note("step", names.split())
        return self.n_calls != self.stop_at

    def _on_rollout_end(self):
        self._note("end", ["values", "dones", "new_obs"])


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_callbacks_see_what_they_see_in_sb3(env_id):
    spies = [Spy(stop_at=100), Spy(stop_at=100)]
    for algorithm, spy in zip((PPO, sb3.PPO), spies, strict=True):
        assert algorithm("MlpPolicy", make_vec_env(env_id, 2), **QUICK).learn(1000, spy).num_timesteps == 200
    assert spies[0].calls == spies[1].calls


def test_watching_does_not_change_what_is_learnt():
    watched, alone = (PPO("MlpPolicy", "Pendulum-v1", **QUICK).learn(256, callback) for callback in (Spy(), None))
    np.testing.assert_array_equal(flat_parameters(watched.policy), flat_parameters(alone.policy))


def test_sb3s_own_callbacks_and_tensorboard(tmp_path):
    tags = []
    for name, algorithm in (("ours", PPO), ("stock", sb3.PPO)):
        callbacks = [
            EvalCallback(make_vec_env("Pendulum-v1"), n_eval_episodes=1, eval_freq=200, best_model_save_path=name),
            CheckpointCallback(300, name),
        ]
        algorithm("MlpPolicy", "Pendulum-v1", tensorboard_log=name, clip_range_vf=1.0, **QUICK).learn(400, callbacks)
        assert {"best_model.zip", "rl_model_300_steps.zip"} < {path.name for path in (tmp_path / name).iterdir()}
        tags.append(set(EventAccumulator(f"{name}/PPO_1").Reload().Tags()["scalars"]))
    assert tags[0] == tags[1] > {"train/approx_kl", "eval/mean_reward", "rollout/ep_rew_mean"}


def test_a_schedule_never_runs_below_zero():
    seen = []
    PPO("MlpPolicy", "CartPole-v1", learning_rate=lambda left: seen.append(left) or 1e-3 * left, **QUICK).learn(100)
    assert min(seen) == 0


def test_state_and_restore_repeat_training():
    model = PPO("MlpPolicy", "CartPole-v1", **QUICK).learn(128)
    state, results = model.state(), []
    for _ in range(2):
        model.restore(state)
        model.env.seed(5)
        results.append(flat_parameters(model.learn(128).policy))
    np.testing.assert_array_equal(*results)


def test_a_deep_copy_trains_its_own_weights():
    model = PPO("MlpPolicy", "CartPole-v1", **QUICK).learn(64)
    before, twin = flat_parameters(model.policy), copy.deepcopy(model).learn(64)
    np.testing.assert_array_equal(flat_parameters(model.policy), before)
    assert (flat_parameters(twin.policy) != before).any()


@pytest.mark.parametrize("action_space", [gym.spaces.Discrete(2), box(2)])
@pytest.mark.parametrize(
    "poison", [gym.wrappers.TransformReward, lambda env, f: gym.wrappers.TransformObservation(env, f, None)]
)
def test_nan_is_an_error(action_space, poison):
    with pytest.raises(rlathlon.DivergedError, match="NaN"):
        PPO("MlpPolicy", poison(Noise(box(3), action_space), lambda value: value * np.nan), **QUICK).learn(64)


class OwnBuffer(RolloutBuffer):
    def add(self, *arguments):
        super().add(*arguments)


class OwnHook(PPO):
    def _update_info_buffer(self, infos, dones=None):
        super()._update_info_buffer(infos, dones)


class StockVariant(sb3.PPO):
    def train(self):
        super().train()


class Mixed(PPO, StockVariant):
    pass


@pytest.mark.parametrize(
    ("algorithm", "arguments", "reason"),
    [
        (PPO, {"rollout_buffer_class": OwnBuffer}, "overrides add"),
        (PPO, {"policy_kwargs": {"optimizer_class": torch.optim.SGD}}, "SGD"),
        (PPO, {"policy_kwargs": {"optimizer_kwargs": {"amsgrad": True}}}, "amsgrad"),
        (OwnHook, {}, "_update_info_buffer"),
        (Mixed, {}, "StockVariant overrides train"),
    ],
)
def test_what_our_loops_lack_takes_the_torch_path_and_says_why(algorithm, arguments, reason, caplog):
    arguments = {"policy": "MlpPolicy", "env": "Pendulum-v1"} | QUICK | arguments
    ours = algorithm(**copy.deepcopy(arguments)).learn(64, reset_num_timesteps=True)
    assert ours.backend == "torch"
    assert reason in ours.backend_reason
    assert [reason in record.message for record in caplog.records] == [True]
    # A CNN sums in another order, because its images are laid out channels-last.
    stock, tolerance = sb3.PPO(**arguments).learn(64), 1e-4 * (reason == "images")
    np.testing.assert_allclose(flat_parameters(ours.policy), flat_parameters(stock.policy), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("change", "backend"),
    [
        (lambda policy: policy.value_net.weight.requires_grad_(False), "compiled"),
        (lambda policy: policy.value_net.register_forward_hook(lambda _, __, values: 2 * values), "compiled"),
        (lambda policy: setattr(policy.mlp_extractor.policy_net, "1", nn.GELU()), "compiled"),
        (lambda policy: torch.optim.lr_scheduler.StepLR(policy.optimizer, 1), "torch"),
    ],
)
def test_changes_after_construction_are_obeyed(change, backend):
    model, reference, unchanged = (PPO("MlpPolicy", "CartPole-v1", **QUICK) for _ in range(3))
    for each in (model, on_the_torch_path(reference), unchanged):
        each.learn(64)
        if each is not unchanged:
            change(each.policy)
        each.set_random_seed(1)
        each.learn(64)
    assert model.backend == backend
    np.testing.assert_allclose(flat_parameters(model.policy), flat_parameters(reference.policy), atol=1e-6)
    assert np.abs(flat_parameters(model.policy) - flat_parameters(unchanged.policy)).max() > 1e-4


def test_a_hook_added_in_the_middle_of_training_is_obeyed():
    frozen = []

    def freeze(variables, _):
        model = variables["self"]
        if model.num_timesteps == 100:
            frozen.append(model.policy.value_net.weight.detach().clone())
            model.policy.value_net.weight.register_hook(torch.zeros_like)
        return True

    # With no momentum, a zero gradient leaves the weight as it is.
    model = PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"optimizer_kwargs": {"betas": (0.0, 0.9)}}, **QUICK)
    assert torch.equal(model.learn(256, freeze).policy.value_net.weight, frozen[0])


def test_auto_keeps_an_mlp_on_the_cpu_and_leaves_a_cnn_to_sb3(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "stable_baselines3.common.base_class.get_device", lambda d: asked.append(d) or torch.device("cpu")
    )
    PPO("MlpPolicy", "CartPole-v1")
    PPO("CnnPolicy", Noise(box(1, 36, 36, dtype=np.uint8, low=0, high=255), box(1)))
    assert asked == ["cpu", "auto"]


@pytest.mark.parametrize(
    ("algorithm", "action_space", "arguments"),
    [
        (sb3.A2C, gym.spaces.MultiDiscrete([3, 4]), {}),
        (sb3.PPO, box(2, low=-0.001, high=0.002), {}),
        (sb3.PPO, box(2, low=1, high=5), {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        (sb3.DQN, gym.spaces.Discrete(5), {}),
        (sb3.SAC, box(2, 2, low=1, high=5), {}),
        (sb3.TD3, box(3, low=-3, high=1, dtype=np.float64), {}),
    ],
)
def test_the_deterministic_actor_equals_predict(algorithm, action_space, arguments):
    model = algorithm("MlpPolicy", Noise(box(4), action_space), seed=0, **arguments)
    observations = np.random.default_rng(0).standard_normal((50, 4))
    expected = model.predict(observations, deterministic=True)[0]
    np.testing.assert_allclose(deterministic_actor(model)(observations), expected, atol=1e-5)
    np.testing.assert_allclose(deterministic_actor(model)(observations[:1]), expected[:1], atol=1e-5)


def test_a_users_own_predict_is_not_bypassed():
    class Contrary(PPO):
        def predict(self, *arguments, **keywords):
            return 1 - super().predict(*arguments, **keywords)[0], None

    assert deterministic_actor(Contrary("MlpPolicy", "CartPole-v1")) is None


@pytest.mark.filterwarnings("error:.*n_steps")
@pytest.mark.parametrize(("algorithm", "task"), [(DQN, "CartPole-v1"), (SAC, "Pendulum-v1")])
def test_a_loaded_model_keeps_its_n_step_returns_and_is_not_told_otherwise(algorithm, task):
    algorithm("MlpPolicy", task, n_steps=3, gamma=0.9, buffer_size=10).save("model")
    buffer = algorithm.load("model").replay_buffer
    assert (type(buffer), buffer.n_steps, buffer.gamma) == (NStepReplayBuffer, 3, 0.9)
