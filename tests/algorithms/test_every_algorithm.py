"""What each of our algorithms promises a program written for its SB3 namesake."""

import copy
import inspect
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger
from torch import nn

import rlathlon
from rlathlon import algorithms
from rlathlon.algorithms.base.compiled import Binding
from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
from tests.helpers import Noise, box, flat_parameters

NAMES = [entry.class_name for entry in ALGORITHMS.values() if f"sb3:{entry.class_name}" in STOCK_ALGORITHMS]
ON_POLICY = ("A2C", "PPO", "RecurrentPPO", "TRPO")
ROUNDED_OTHERWISE = ("CrossQ", "QRDQN", "RecurrentPPO", "TQC")  # their own tests compare their torch paths
every_algorithm = pytest.mark.parametrize("name", NAMES)


def stock_class(name):
    return getattr(sb3, name, None) or getattr(sb3_contrib, name)


def env_id(name):
    return "CartPole-v1" if name.endswith("DQN") else "Pendulum-v1"


def quick(name, **changes):
    on_policy = {"n_steps": 32} | ({} if name == "A2C" else {"batch_size": 32})
    off_policy = {"batch_size": 16, "learning_starts": 16, "train_freq": 4, "buffer_size": 1000}
    shared = {"policy": "MlpPolicy", "env": env_id(name), "seed": 0, "policy_kwargs": {"net_arch": [16]}}
    if name == "RecurrentPPO":
        shared |= {"policy": "MlpLstmPolicy", "policy_kwargs": {"net_arch": [16], "lstm_hidden_size": 8}, "n_epochs": 2}
    if name == "QRDQN":
        shared["policy_kwargs"]["n_quantiles"] = 5
    return shared | (on_policy if name in ON_POLICY else off_policy) | changes


def steps_taken(model):
    states = [state["state"] for key, state in model.get_parameters().items() if "optimizer" in key]
    return [sorted((index, int(entry["step"])) for index, entry in state.items()) for state in states]


@every_algorithm
def test_the_constructor_is_sb3s_with_options_after_it(name):
    ours, stock = (
        list(inspect.signature(cls).parameters.values()) for cls in (getattr(algorithms, name), stock_class(name))
    )
    assert ours[: len(stock)] == stock
    assert all(extra.kind is extra.KEYWORD_ONLY for extra in ours[len(stock) :])
    assert issubclass(getattr(algorithms, name), stock_class(name))


def test_stock_sb3_continues_every_file_without_rlathlon():
    images = Noise(box(2, 36, 36, dtype=np.uint8, low=0, high=255), gym.spaces.Discrete(2))
    algorithms.DQN(**quick("DQN", policy="CnnPolicy", env=images)).learn(32).save("pixels")
    for name in NAMES:
        ours = getattr(algorithms, name)(**quick(name)).learn(64)
        ours.save(name)
        torch.save([ours.get_parameters(), getattr(ours, "log_ent_coef", None)], f"{name}.pt")
    code = f"""
import sys, warnings
sys.modules["rlathlon"] = sys.modules["numba"] = None
import gymnasium, sb3_contrib, stable_baselines3, torch
warnings.simplefilter("error", UserWarning)  # SB3 only warns about what it cannot unpickle
stable_baselines3.DQN.load("pixels")
for name, env_id in {[(name, env_id(name)) for name in NAMES]}:
    model = (getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)).load(name, gymnasium.make(env_id))
    loaded = [model.get_parameters(), getattr(model, "log_ent_coef", None)]
    torch.testing.assert_close(loaded, torch.load(name + ".pt"), rtol=0, atol=0)
    model.learn(64)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@every_algorithm
def test_we_continue_stock_sb3s_file_as_sb3_would(name):
    stock = stock_class(name)(**quick(name)).learn(64)
    stock.save("model")
    ours = getattr(algorithms, name).load("model", gym.make(env_id(name)))
    assert ours.backend == "compiled"
    torch.testing.assert_close(ours.get_parameters(), stock.get_parameters(), rtol=0, atol=0)
    assert steps_taken(ours.learn(64)) == steps_taken(stock.learn(64))
    assert (flat_parameters(ours.policy) != flat_parameters(stock_class(name).load("model").policy)).any()


@every_algorithm
@pytest.mark.parametrize("way", ["set_parameters", "vector_to_parameters"])
def test_the_tapes_train_on_from_weights_that_were_set(name, way):
    """Between `train` calls, so that only the check before each of them can notice."""
    source = getattr(algorithms, name)(**quick(name, seed=1)).learn(64)
    changed, reference = (getattr(algorithms, name)(**quick(name)).learn(64) for _ in range(2))
    for model in (changed, reference):
        if way == "set_parameters":
            model.set_parameters(copy.deepcopy(source.get_parameters()))
        else:
            nn.utils.vector_to_parameters(torch.tensor(flat_parameters(source.policy)), model.policy.parameters())
    reference._binding = Binding()
    for model in (changed, reference):
        model.train(*[] if name in ON_POLICY else [2, 16])
    torch.testing.assert_close(changed.get_parameters(), reference.get_parameters(), rtol=0, atol=0)
    assert (flat_parameters(changed.policy) != flat_parameters(source.policy)).any()


class Keys(KVWriter):
    def __init__(self):
        self.seen = set()

    def write(self, key_values, key_excluded, step=0):
        self.seen |= set(key_values)


class Hooks(BaseCallback):
    def __init__(self):
        super().__init__()
        self.calls = []

    def _on_rollout_start(self):
        self.calls.append("start")

    def _on_step(self):
        self.calls.append([np.shape(self.locals[name]) for name in ("actions", "new_obs", "rewards", "dones", "infos")])
        return self.n_calls < 850

    def _on_rollout_end(self):
        self.calls.append(("end", self.model._n_updates))


@every_algorithm
def test_callbacks_updates_and_logger_keys_are_sb3s(name):
    seen = []
    for algorithm in (getattr(algorithms, name), stock_class(name)):
        model, keys, hooks = algorithm(**quick(name)), Keys(), Hooks()
        model.set_logger(Logger(None, [keys]))
        model.learn(2000, hooks, log_interval=1)
        seen.append((keys.seen - {"train/mean_max_q", "train/td_error"}, hooks.calls, model.num_timesteps))
    assert seen[0] == seen[1]
    assert "train/learning_rate" in seen[0][0]


def test_training_by_episodes():
    ours, stock = (
        cls(**quick("TD3", train_freq=(1, "episode"), gradient_steps=3)).learn(300) for cls in (algorithms.TD3, sb3.TD3)
    )
    assert (ours.num_timesteps, ours._n_updates) == (stock.num_timesteps, stock._n_updates) == (400, 6)


@every_algorithm
def test_nan_is_an_error(name):
    env = gym.wrappers.TransformReward(gym.make(env_id(name)), lambda _: np.nan)
    with pytest.raises(rlathlon.DivergedError):
        getattr(algorithms, name)(**quick(name, env=env)).learn(64)


class OwnReplay(ReplayBuffer):
    def sample(self, batch_size, env=None):
        return super().sample(batch_size, env)


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        *[
            (name, {"policy_kwargs": {"optimizer_class": torch.optim.SGD}}, "SGD")
            for name in NAMES
            if name not in ROUNDED_OTHERWISE
        ],
        (
            "A2C",
            {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": {"momentum": 0.5}}},
            "momentum",
        ),
        ("TRPO", {"use_sde": True}, "StateDependentNoise"),
        ("TD3", {"replay_buffer_class": OwnReplay}, "overrides sample"),
        (
            "DQN",
            {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}},
            "optimize_memory",
        ),
    ],
)
def test_what_our_loops_lack_is_trained_as_sb3_trains_it(name, arguments, reason, caplog):
    ours = getattr(algorithms, name)(**quick(name, **copy.deepcopy(arguments))).learn(64)
    assert (ours.backend, [reason in record.message for record in caplog.records]) == ("torch", [True])
    stock = stock_class(name)(**quick(name, **arguments)).learn(64)
    np.testing.assert_array_equal(flat_parameters(ours.policy), flat_parameters(stock.policy))


@pytest.mark.parametrize("hook", ["_sample_action", "_store_transition", "predict"])
def test_an_overridden_off_policy_hook_is_called(hook):
    calls = []

    def counting(self, *arguments, **keywords):
        calls.append(hook)
        return getattr(sb3.SAC, hook)(self, *arguments, **keywords)

    model = type("Own", (algorithms.SAC,), {hook: counting})(**quick("SAC", learning_starts=0)).learn(32)
    assert (model.backend, len(calls)) == ("torch", 32)


def test_a_loaded_replay_buffer_is_the_one_that_is_sampled():
    sb3.SAC(**quick("SAC", env=gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda _: 1000.0))).learn(
        16
    ).save_replay_buffer("replay")
    model = algorithms.SAC(**quick("SAC")).learn(32)
    model.load_replay_buffer("replay")
    model.train(1, 16)
    assert model.logger.name_to_value["train/critic_loss"] == pytest.approx(1e6, rel=0.05)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("DQN", {"random_shift": 4}, "needs images"),
        ("DQN", {"exploration_decay": "cosine"}, "'linear' or 'exponential'"),
        ("DQN", {"exploration_decay": "exponential", "exploration_final_eps": 0}, "above 0"),
        ("DQN", {"prioritized_replay": True, "replay_buffer_class": OwnReplay}, "plain replay buffer"),
        ("DDPG", {"normalize_inputs": True, "env": Noise(gym.spaces.Discrete(3), box(1))}, "Box of numbers"),
    ],
)
def test_options_that_cannot_apply_are_refused(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(algorithms, name)(**quick(name, **arguments))


@pytest.mark.parametrize(("decay", "halfway"), [("linear", 0.505), ("exponential", 0.1)])
def test_epsilon_falls_to_its_floor(decay, halfway):
    model = algorithms.DQN(
        **quick("DQN", exploration_decay=decay, exploration_fraction=0.5, exploration_final_eps=0.01)
    )
    rates = {}
    model.learn(400, lambda *_: rates.update({model.num_timesteps - 1: model.exploration_rate}) or True)
    assert [rates[100], rates[200], rates[399]] == pytest.approx([halfway, 0.01, 0.01])


@pytest.mark.parametrize("activation", [nn.ReLU, nn.SiLU])
def test_mean_max_q_is_over_fixed_early_states(activation):
    model = algorithms.DQN(
        **quick("DQN", learning_starts=100, dueling=True, policy_kwargs={"activation_fn": activation})
    ).learn(300)
    early = {row.tobytes() for row in model.replay_buffer.observations[:104, 0]}
    assert {row.tobytes() for row in model._probe_states.numpy()} <= early
    assert model._mean_max_q() == pytest.approx(model.q_net(model._probe_states).max(1).values.mean().item(), rel=1e-4)


def test_a_new_transition_gets_the_highest_priority():
    model = algorithms.DQN(**quick("DQN", prioritized_replay=True, buffer_size=64, priority_alpha=1)).learn(200)
    model.gradient_steps = 0
    priorities = model.learn(4, reset_num_timesteps=False).replay_buffer.priorities
    leaves = priorities._tree[64:]
    assert set(np.flatnonzero(leaves == priorities._highest)) >= set(np.arange(200, 204) % 64)
    assert leaves.min() < priorities._highest
    assert priorities._tree[1] == pytest.approx(leaves.sum())
