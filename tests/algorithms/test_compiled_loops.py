"""The compiled loops beside the loops in Python on the original environments, which a callback's steps bring about."""

import copy
import itertools
import math
import pickle
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numba
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.adapters.vector import restore_vec_env, vec_env_state
from rlathlon.adapters.wrappers.wrapping import Wrapping
from rlathlon.algorithms import A2C, DQN, PPO, PQN, QRDQN, SAC, TD3, TQC, CrossQ, RecurrentPPO
from rlathlon.algorithms.base import rounds
from rlathlon.algorithms.loops import episodes, rollouts, world
from rlathlon.algorithms.loops.world import BySimulators, InPython
from rlathlon.common.seeding import Role
from rlathlon.simulators import CompiledEnv
from rlathlon.tracking.store import Store
from rlathlon.training.scoring.evaluation import Evaluator
from tests.helpers import Noise, advance_here, assert_same_run, box, one_spec


class Watching(BaseCallback):
    def _on_step(self):
        return True


class Dumps(KVWriter):
    def __init__(self):
        self.rows = []

    def write(self, key_values, key_excluded, step=0):
        self.rows.append(
            {key: value for key, value in key_values.items() if key not in ("time/fps", "time/time_elapsed")}
        )


@numba.njit
def gust(generator):
    return generator.normal(0, 0.3)


class Corridor(CompiledEnv):
    observation_space, action_space = gym.spaces.Box(-9, 9, (1, 2)), gym.spaces.Discrete(2)
    state_fields = (("place", float), ("steps", int))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state.place, self.state.steps = self.np_random.uniform(-1, 1), 0
        return np.float32([[self.state.place, 0]]), {}

    @staticmethod
    def advance(state, action, generator, observation):
        state.place += action[0] - 0.5 + gust(generator)
        state.steps += 1
        observation[0], observation[1] = state.place, state.steps / 10
        return int(state.place > 3), abs(state.place) > 3, state.steps == 30

    def info(self):
        return {"is_success": bool(self.state.place > 3)}


class HalfTarget(DQN):
    def target(self, batch):
        return 0.5 * super().target(batch)


class FadingTarget(SAC):
    def target(self, batch):
        return self._current_progress_remaining * super().target(batch)


class Peeking(DQN):
    """Its target reads what the loop changes, and what stays the same for many updates."""

    def target(self, batch):
        return super().target(batch) + 0.1 * self.replay_buffer.full + 0.01 * len(self.ep_info_buffer)


class LatePeeking(DQN):
    def target(self, batch):
        if self.num_timesteps < 310:
            return super().target(batch)
        return super().target(batch) + float(self.env.envs[0].unwrapped.state[2] > 0)


class Rounded(Corridor):
    observation_space = gym.spaces.Box(-9, 9, (1, 2), np.int64)


class WholeAtFirst(Noise):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0].astype(int), {}


class Restless(FlattenExtractor):
    """It keeps a running mean, and draws from torch's own generator."""

    def __init__(self, space, *, drops):
        super().__init__(space)
        self.drops = drops
        self.register_buffer("mean", torch.zeros(4))

    def forward(self, observations):
        self.mean.lerp_(observations.mean(0), 0.1)
        return torch.nn.functional.dropout(observations - self.mean, 0.2, self.drops)


def task(name, n_envs=2, **options):
    return partial(rlathlon.make_vec, name, n_envs, 0, **options)


def noise(observations, actions):
    return lambda: DummyVecEnv([lambda: Noise(observations, actions)] * 2)


ROLLOUTS = {"n_steps": 50, "policy_kwargs": {"net_arch": [8]}}
EPOCHS = ROLLOUTS | {"batch_size": 50, "n_epochs": 1}
REPLAY = {"learning_starts": 20, "batch_size": 8, "buffer_size": 150, "policy_kwargs": {"net_arch": [8]}}
Q = REPLAY | {"target_update_interval": 14, "exploration_fraction": 0.5}
CARTPOLE, PENDULUM = task("classic/CartPole", max_episode_steps=25), task("classic/Pendulum", max_episode_steps=33)
NORMALIZED = task("classic/Pendulum", max_episode_steps=33, normalize={"clip_obs": 1.5, "clip_reward": 0.5})
OU = OrnsteinUhlenbeckActionNoise(np.zeros(1), np.ones(1))
QUICK = {
    "ppo": (PPO, EPOCHS, CARTPOLE, BySimulators),
    "normalized": (PPO, EPOCHS, NORMALIZED, BySimulators),
    "sde": (PPO, EPOCHS | {"use_sde": True, "sde_sample_freq": 4}, PENDULUM, BySimulators),
    "monitor": (A2C, ROLLOUTS, partial(make_vec_env, "CartPole-v1", 2), BySimulators),
    "lava": (PQN, EPOCHS, task("grid/LavaWorld"), BySimulators),
    "own": (A2C, ROLLOUTS, partial(make_vec_env, Corridor, 2), BySimulators),
    "float64": (PPO, EPOCHS, lambda: VecNormalize(noise(box(3, dtype=float), box(2, dtype=float))()), InPython),
    "dqn": (DQN, Q, CARTPOLE, BySimulators),
    "own-target": (HalfTarget, Q | {"n_steps": 3, "exploration_decay": "exponential"}, CARTPOLE, BySimulators),
    "own-in-python": (HalfTarget, Q, noise(box(2), gym.spaces.Discrete(2)), InPython),
    "peeking": (Peeking, Q, CARTPOLE, BySimulators),
    "discrete": (DQN, Q | {"gradient_steps": -1}, noise(gym.spaces.Discrete(5), gym.spaces.Discrete(3)), InPython),
    "sac": (
        SAC,
        REPLAY | {"gradient_steps": 3, "train_freq": 4, "target_update_interval": 2},
        NORMALIZED,
        BySimulators,
    ),
    "td3": (TD3, REPLAY | {"action_noise": OU}, noise(box(2, 2), box(1, low=0.1, high=0.7)), InPython),
}
LONG = {
    "hidden": (PPO, EPOCHS, task("classic/Acrobot", hide_velocities=True, max_episode_steps=50), BySimulators),
    "minatar": (PPO, EPOCHS, task("minatar/Seaquest", max_episode_steps=40), BySimulators),
    "rewards-only": (PPO, EPOCHS, task("minatar/Breakout", normalize={"norm_obs": False}), BySimulators),
    "multi": (A2C, ROLLOUTS, noise(gym.spaces.MultiBinary(3), gym.spaces.MultiDiscrete([2, 3])), None),
    "binary": (A2C, ROLLOUTS, noise(gym.spaces.MultiDiscrete([2, 3]), gym.spaces.MultiBinary(3)), None),
    "stacked": (PPO, EPOCHS, lambda: VecFrameStack(NORMALIZED(), 2), InPython),
    "wrapped": (PPO, EPOCHS, partial(make_vec_env, "CartPole-v1", 2, wrapper_class=gym.Wrapper), InPython),
    "qrdqn": (QRDQN, Q | {"double_q": True}, task("minatar/Breakout"), BySimulators),
    "schedule": (DQN, Q | {"learning_rate": lambda left: 1e-3 * left}, partial(make_vec_env, Corridor), BySimulators),
    "own-clock": (FadingTarget, REPLAY, task("classic/MountainCarContinuous", max_episode_steps=33), BySimulators),
    "tqc": (TQC, REPLAY | {"use_sde": True, "train_freq": 5, "sde_sample_freq": 2}, PENDULUM, BySimulators),
    "crossq": (CrossQ, REPLAY, task("mujoco/InvertedPendulum", normalize=True), InPython),
    "replay-stacked": (SAC, REPLAY, lambda: VecFrameStack(PENDULUM(), 2), InPython),
    "rounded": (PPO, EPOCHS, partial(make_vec_env, Rounded, 2), BySimulators),
    "processes": (
        PPO,
        EPOCHS,
        lambda: SubprocVecEnv([partial(WholeAtFirst, box(2), gym.spaces.Discrete(2))], "fork"),
        InPython,
    ),
    "late-peeking": (LatePeeking, Q, CARTPOLE, BySimulators),
    "priorities": (DQN, Q | {"prioritized_replay": True}, CARTPOLE, BySimulators),
    "recurrent": (RecurrentPPO, EPOCHS | {"policy_kwargs": {"lstm_hidden_size": 8}}, CARTPOLE, BySimulators),
}
CASES = [*QUICK, *(pytest.param(name, marks=pytest.mark.long) for name in LONG)]


@pytest.fixture
def stepped(monkeypatch):
    """The number of steps that each kind of world has taken in a loop."""
    counts, leave = {}, world.Stepped.__exit__

    def counting(self, *details):
        counts[type(self)] = counts.get(type(self), 0) + self.steps
        leave(self, *details)

    monkeypatch.setattr(world.Stepped, "__exit__", counting)
    return counts


def built(name):
    kind, settings, make, _ = (QUICK | LONG)[name]
    model = kind("MlpLstmPolicy" if kind is RecurrentPPO else "MlpPolicy", make(), seed=0, **copy.deepcopy(settings))
    model.set_logger(Logger(None, [Dumps()]))
    return model


def plain(value):
    """Comparable with `==`, and without the times."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items() if key != "t"}
    if isinstance(value, np.ndarray | torch.Tensor):
        return str(value.dtype), value.shape, np.asarray(value).tobytes()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, float):
        return "nan" if math.isnan(value) else value
    if isinstance(value, str | bytes) or not hasattr(value, "__iter__"):
        return plain(vars(value)) if hasattr(value, "__dict__") else value
    return [plain(each) for each in value]


def assert_same(found, expected, path=()):
    """It says where they differ."""
    if found != expected and type(found) is type(expected) and isinstance(found, dict | list):
        keys = expected if isinstance(expected, dict) else range(len(expected))
        assert len(found) == len(expected), path
        for key in keys:
            assert_same(found[key], expected[key], (*path, key))
    assert found == expected, path


def everything(model):
    """What it has learnt, logged and stored, and what its environments do next."""
    env, normalizer, state = model.env, model.get_vec_normalize_env(), model.state()
    kept = [
        getattr(normalizer, name, None)
        for name in ("obs_rms", "ret_rms", "returns", "old_obs", "old_reward")
        if normalizer and name in vars(normalizer)
    ]
    kept = plain(kept)
    env.action_space.seed(0)
    after = [env.step(np.array([env.action_space.sample()] * env.num_envs)) for _ in range(60)]
    logs = model.logger.output_formats[0].rows, dict(model.logger.name_to_value)
    return plain({**state, "normalizer": kept, "after": after, "logs": logs})


@pytest.mark.parametrize("name", CASES)
def test_a_compiled_loop_does_what_python_does(name, stepped, monkeypatch):
    expected = everything(built(name).learn(400, Watching()))
    assert not stepped
    monkeypatch.setattr(rounds, "_MOST_STEPS", 40)
    model = built(name).learn(400)
    found = everything(model)
    assert_same(found, expected)
    kind = (QUICK | LONG)[name][-1]
    assert list(stepped) == [kind][: kind is not None]
    assert kind is None or stepped[kind] * model.n_envs > 340


@pytest.mark.parametrize("name", ["dqn", "sac", "own-target", "own-in-python"])
def test_updates_happen_within_the_loop_and_do_not_depend_on_the_clock(name, monkeypatch):
    calls, train_in_python = [], rounds._Rounds._train_in_python
    monkeypatch.setattr(rounds._Rounds, "_train_in_python", lambda self: calls.append(train_in_python(self)))
    models = []
    for seconds in (-1, 1000):
        monkeypatch.setattr(rounds, "_SECONDS", seconds)
        model = built(name).learn(400)
        calls.clear()
        models.append(everything(model.learn(400, reset_num_timesteps=False)))
        assert not calls
    assert_same(*models)


class Resetting(BaseCallback):
    """It changes the environments between rollouts."""

    needs_steps, starts = False, 0

    def _on_rollout_start(self):
        self.starts += 1
        for env in self.training_env.envs:
            env.unwrapped.length = 0.5 + self.starts / 10

    def _on_step(self):
        return True


@pytest.mark.parametrize(("name", "starts"), [("ppo", 4), ("dqn", 50)])
def test_a_callback_sees_each_rollout_start_and_may_change_the_environment(name, starts):
    expected = everything(built(name).learn(400, [Resetting(), Watching()]))
    assert_same(everything(built(name).learn(400, callback := Resetting())), expected)
    assert callback.starts == starts


def test_collecting_by_hand_trains_nothing():
    model = built("dqn").learn(200)
    model._total_timesteps, updates = 1000, model._n_updates
    model.collect_rollouts(model.env, model._init_callback(None), model.train_freq, model.replay_buffer)
    assert (model.num_timesteps, model._n_updates) == (208, updates)


@pytest.mark.parametrize("name", ["ppo", "lava", pytest.param("minatar", marks=pytest.mark.long)])
def test_a_snapshot_after_simulated_steps_restores_the_original(name):
    model, other = built(name).learn(200), (QUICK | LONG)[name][2]()
    assert restore_vec_env(other, pickle.loads(pickle.dumps(vec_env_state(model.env))))
    for _ in range(50):
        assert plain(other.step(np.array([0, 1]))) == plain(model.env.step(np.array([0, 1])))


@pytest.mark.parametrize("name", ["ppo", "normalized", "lava", "dqn", "sac", "recurrent"])
def test_evaluation_plays_the_same_episodes(name, stepped, monkeypatch):
    ids = {"lava": "grid/LavaWorld", "normalized": "classic/Pendulum", "sac": "classic/Pendulum"}
    model = built(name).learn(100)
    monkeypatch.setattr(episodes, "_STEPS_BETWEEN_CHECKS", 7)

    def played(make):
        stepped.clear()
        evaluator = Evaluator(make, model.get_vec_normalize_env(), Wrapping())
        return evaluator.evaluate(model, 0, Role.FINAL_EVALUATION, 3, True, lambda: None).records

    make = find_task(ids.get(name, "classic/CartPole"), {}).make
    expected = played(lambda: gym.Wrapper(make()))
    assert not stepped
    assert plain(played(make)) == plain(expected)
    assert stepped == {BySimulators: sum(record["l"] for record in expected)}


class Failing(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 70:
            raise KeyboardInterrupt
        return self.env.step(action)


@pytest.mark.parametrize(("kind", "settings"), [(PPO, EPOCHS), (DQN, Q)])
def test_an_interruption_leaves_the_model_where_python_would(kind, settings):
    found = []
    for callback in (None, Watching()):
        model = kind("MlpPolicy", Failing(gym.make("CartPole-v1")), seed=0, **settings)
        with pytest.raises(KeyboardInterrupt):
            model.learn(400, callback)
        found.append(plain([model.num_timesteps, model._last_obs, model.state()["replays"], model.get_parameters()]))
    assert found[0] == found[1]
    assert found[0][0] == 69


def test_a_policy_that_has_diverged_is_an_error():
    model = built("normalized").learn(100)
    model.policy.action_net.bias.data.fill_(math.nan)
    with pytest.raises(rlathlon.DivergedError):
        model.learn(100)


def test_a_users_compiled_environment_is_a_gymnasium_environment_with_numpys_numbers():
    check_env(env := Corridor(), skip_render_check=True)
    env.reset(seed=1)
    twin, random = pickle.loads(pickle.dumps(env)), np.random.default_rng(1)
    place = random.uniform(-1, 1)
    place += 0.5 + random.normal(0, 0.3)
    assert (
        plain(env.step(1))
        == plain(twin.step(1))
        == plain((np.float32([[place, 0.1]]), 0.0, False, False, {"is_success": False}))
    )


class Overrunning(Corridor):
    @staticmethod
    def advance(state, action, generator, observation):
        if state.place > 100:
            raise ValueError("too far", state.place)
        observation[state.steps] = 1
        state.steps += 1
        return 0, False, False


def test_errors_in_a_users_compiled_step_reach_the_user():
    model = A2C("MlpPolicy", env := Overrunning(), **ROLLOUTS)
    with pytest.raises(IndexError):
        model.learn(50)
    env.state.place = 101
    with pytest.raises(ValueError, match="too far"):
        env.step(0)


class Doubled(Corridor):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 2 * reward, *rest


def test_a_step_of_ones_own_is_taken(stepped):
    A2C("MlpPolicy", Doubled(), **ROLLOUTS).learn(50)
    assert stepped == {InPython: 50}


def test_a_run_has_the_same_curves_and_weights_with_simulators_as_without(tmp_path, stepped, monkeypatch):
    """The runner's callbacks are called only when they are due."""
    params = Q | {"train_freq": 16, "n_envs": 2}
    spec = one_spec(
        {"id": "dqn", "preset": False, "params": params}, steps=12_000, evaluation={"every": 5000, "episodes": 2}
    )
    stores = Store(tmp_path / "compiled"), Store(tmp_path / "python")
    assert advance_here(spec, stores[0])[-1].kind == "done"
    assert stepped[BySimulators] > 5900
    monkeypatch.setattr(world, "borrow", lambda env: None)
    monkeypatch.setattr(rounds, "FEWEST_STEPS", math.inf)
    advance_here(spec, stores[1])
    assert_same_run(*(store.run(spec.id) for store in stores), spec)


def test_a_policy_that_looks_into_its_environment_sees_each_step(stepped):
    env = gym.make("CartPole-v1")

    class Privileged(FlattenExtractor):
        def forward(self, observations):
            return super().forward(observations) + float(env.unwrapped.state is not None and env.unwrapped.state[2] > 0)

    settings = ROLLOUTS | {"policy_kwargs": {"features_extractor_class": Privileged}}
    A2C("MlpPolicy", env, seed=0, **settings).learn(50)
    assert not stepped


@pytest.mark.parametrize(("kind", "settings"), [(A2C, ROLLOUTS), (DQN, Q)])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_an_environment_that_reads_the_models_progress_finds_it_up_to_date(kind, settings, is_wrapped):
    def read(callback):
        def note(value):
            if models:
                names = "num_timesteps", "_current_progress_remaining", "_n_updates", "exploration_rate"
                notes.append([getattr(models[0], name, None) for name in names])
            return value

        class Curriculum(Corridor):
            advance = staticmethod(Corridor.advance)

            def reset(self, **arguments):
                return note(super().reset(**arguments))

        notes, models = [], []
        env = gym.wrappers.TransformReward(Corridor(), note) if is_wrapped else Curriculum()
        models.append(kind("MlpPolicy", env, seed=0, **settings))
        models[0].learn(200, callback)
        return notes

    assert read(None) == read(Watching())


def test_noise_of_ones_own_is_drawn_in_python(stepped):
    class Own(NormalActionNoise):
        pass

    TD3("MlpPolicy", PENDULUM(), action_noise=Own(np.zeros(1), np.ones(1)), **REPLAY).learn(100)
    assert not stepped


@pytest.mark.parametrize(("before", "after"), [(1, 4), (4, 1)])
def test_a_replay_buffer_of_another_number_of_environments_is_refused(before, after):
    earlier, model = (
        DQN("MlpPolicy", task("classic/CartPole", n)(), **Q | {"learning_starts": 0}) for n in (before, after)
    )
    model.replay_buffer = earlier.learn(40).replay_buffer
    with pytest.raises(ValueError, match=r"broadcast|reshape"):
        model.learn(100)


def test_a_field_may_have_the_name_of_one_of_numpys_attributes():
    class Sized(Corridor):
        state_fields = (("size", int), ("data", float, 2))

    (env := Sized()).state.size = 7
    env.state.data[1] = 3
    assert (env.state.size, env.state.data.tolist()) == (7, [0, 3])
    with pytest.raises(AttributeError, match="state_fields"):
        env.state.place = 1


@pytest.mark.parametrize("drops", [False, True])
def test_a_policy_with_side_effects_acts_once_for_each_step(drops, stepped, monkeypatch):
    def learnt():
        extractor = {"features_extractor_class": Restless, "features_extractor_kwargs": {"drops": drops}}
        return plain(A2C("MlpPolicy", CARTPOLE(), seed=0, n_steps=50, policy_kwargs=extractor).learn(200).state())

    found = learnt()
    monkeypatch.setattr(rollouts, "FEWEST_SIMULATED", math.inf)
    assert_same(found, learnt())
    assert stepped == {BySimulators: 100}


def test_a_loss_follows_what_the_environment_changes():
    def learnt(callback):
        steps = itertools.count()

        def raising(reward):
            flags.is_high = next(steps) > 301
            return reward

        class Following(DQN):
            def target(self, batch):
                return super().target(batch) + (1 if flags.is_high else 0)

        flags, env = SimpleNamespace(is_high=False), gym.wrappers.TransformReward(gym.make("CartPole-v1"), raising)
        return plain(Following("MlpPolicy", env, seed=0, **Q).learn(400, callback).get_parameters())

    assert_same(learnt(None), learnt(Watching()))
