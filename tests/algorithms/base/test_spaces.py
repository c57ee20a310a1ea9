"""Every action that reaches an environment lies in its action space, or the space is refused with the reason."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from hypothesis import example, given
from hypothesis import strategies as st
from stable_baselines3.common.noise import NormalActionNoise

import rlathlon
from rlathlon import algorithms
from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
from rlathlon.tracking.store import Store
from tests.helpers import Noise, advance_here, box, in_sb3s_loops, one_spec

HUGE = float(np.finfo(np.float32).max)
ODD_ACTIONS = [
    spaces.Discrete(2, start=10),
    spaces.Discrete(3, start=-1),
    spaces.Discrete(2, start=1_000_000),
    spaces.MultiDiscrete([2, 3], start=[5, -2]),
    spaces.Box(-5, 5, (2,), np.int8),
    spaces.Box(0, 255, (1,), np.uint8),
    box(),
]
ODD_OBSERVATIONS = [
    spaces.Discrete(3, start=7),
    spaces.MultiDiscrete([2, 3], start=[5, -2]),
    box(),
    spaces.Dict({"place": spaces.Discrete(3, start=-1), "speed": box()}),
]
# In float32, -0.3 + (0.1 - -0.3) is above 0.1.
PLAIN_ACTIONS = [spaces.Discrete(3), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2), box(2, low=-0.3, high=0.1)]
PLAIN_ACTIONS += [box(2, dtype=np.float16), box(2, dtype=np.float64, low=-0.3, high=0.1), box(2, 2)]
UNSTRETCHABLE = [box(2, low=-HUGE, high=HUGE), spaces.Box(np.float32([-1, 3]), np.float32([1, 3]))]
RUNNER_ALGORITHMS = [name for name in ALGORITHMS | STOCK_ALGORITHMS if name not in ("darc", "sb3:MaskablePPO")]
NOISY = {"noise_type": "normal", "noise_std": 3.0}  # so that the bounds are met


def quick(name):
    if name.upper().endswith(("PPO", "A2C", "TRPO")):
        return {"n_steps": 16} | ({} if "A2C" in name.upper() else {"batch_size": 16})
    return {"n_delta": 1} if "ARS" in name else {"learning_starts": 16, "batch_size": 8, "train_freq": 8}


@pytest.mark.long
@given(
    st.sampled_from(RUNNER_ALGORITHMS),
    st.sampled_from([box(3), *ODD_OBSERVATIONS]),
    st.sampled_from(ODD_ACTIONS + PLAIN_ACTIONS + UNSTRETCHABLE),
)
@example("dqn", box(), ODD_ACTIONS[2])
@example("ppo", ODD_OBSERVATIONS[0], ODD_ACTIONS[3])
@example("sac", ODD_OBSERVATIONS[3], ODD_ACTIONS[4])
@example("sb3:TD3", box(3), PLAIN_ACTIONS[3])
@example("td3", box(3), UNSTRETCHABLE[0])
@example("sb3:SAC", box(3), UNSTRETCHABLE[1])
def test_in_the_runner(tmp_path_factory, algorithm, observations, actions):
    arguments = {"observation_space": observations, "action_space": actions}
    gym.registry["Spaces-v0"] = EnvSpec("Spaces-v0", Noise, max_episode_steps=8, kwargs=arguments)
    params = quick(algorithm) | (NOISY if algorithm.upper().endswith(("TD3", "SAC")) else {})
    try:
        spec = one_spec({"id": algorithm, "params": params}, "Spaces-v0", steps=32)
    except rlathlon.InputError as refusal:
        reasons = ("needs continuous", "needs discrete", "no real bounds", "low equals its high", "cannot be built")
        assert any(reason in str(refusal) for reason in reasons)  # noqa: PT017
        assert algorithm != "ppo" and (algorithm, type(actions)) != ("dqn", spaces.Discrete)  # noqa: PT018
        return
    last = advance_here(spec, store := Store(tmp_path_factory.mktemp("store")).create())[-1]
    assert (last.kind, last.message) == ("done", "")
    assert rlathlon.evaluate(spec.id, store=store.path)["score"] == last.score


def drop_in(name, env):
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    shape = env.action_space.shape
    noise = {"action_noise": NormalActionNoise(np.zeros(shape), np.full(shape, 3.0))} if name in ("TD3", "SAC") else {}
    return getattr(algorithms, name)(policy, env, seed=0, **quick(name), **noise)


def takes(name, actions):
    wanted = {"DQN": spaces.Discrete, "TD3": spaces.Box, "SAC": spaces.Box}
    return isinstance(actions, wanted.get(name, spaces.Space))


NAMES = ["PPO", "A2C", "TRPO", "DQN", "TD3", "SAC"]
ODD_PAIRS = [(box(3), actions) for actions in ODD_ACTIONS]
ODD_PAIRS += [(seen, actions) for seen in ODD_OBSERVATIONS for actions in (spaces.Discrete(2), box(1))]


@pytest.mark.parametrize("name", NAMES)
def test_a_drop_in_class_refuses_odd_spaces_and_learns_through_the_wrapper(name):
    for observations, actions in (pair for pair in ODD_PAIRS if takes(name, pair[1])):
        with pytest.raises(ValueError, match=r"rlathlon\.wrappers\.PlainSpaces"):
            drop_in(name, Noise(observations, actions))
        from rlathlon.wrappers import PlainSpaces

        assert drop_in(name, PlainSpaces(Noise(observations, actions))).learn(32).num_timesteps == 32


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("path", [lambda model: model, in_sb3s_loops], ids=["as it is", "torch"])
def test_a_drop_in_class_stays_within_plain_spaces(name, path):
    for actions in (each for each in PLAIN_ACTIONS if takes(name, each)):
        model = path(drop_in(name, Noise(box(3), actions))).learn(32)
        for weight in model.policy.parameters():
            weight.data *= 100
        predicted = model.predict(np.random.default_rng(0).uniform(-2, 2, (20, 3)).astype(np.float32))[0]
        assert all(map(actions.contains, predicted))


@pytest.mark.parametrize("name", ["TD3", "SAC"])
@pytest.mark.parametrize(
    ("actions", "reason"), list(zip(UNSTRETCHABLE, ["no real bounds", "low equals its high"], strict=True))
)
def test_bounds_that_cannot_be_stretched_to_are_named(name, actions, reason):
    with pytest.raises(ValueError, match=reason):
        drop_in(name, Noise(box(3), actions))


class Misreports(Noise):
    def step(self, action):
        return self.wrong, 0.0, False, False, {}


@pytest.mark.parametrize("name", ["PPO", "DQN"])
@pytest.mark.parametrize("wrong", [-1, 3])
def test_an_observation_outside_its_space_is_refused(name, wrong):
    env = Misreports(spaces.Discrete(3), spaces.Discrete(2))
    env.wrong = wrong
    with pytest.raises(IndexError, match="outside the space"):
        drop_in(name, env).learn(32)


@pytest.mark.parametrize("name", ["PPO", "TRPO", "DQN"])
@pytest.mark.parametrize("size", [1, 4])
def test_masks_of_the_wrong_size_are_refused(name, size):
    env = Noise(box(3), spaces.Discrete(2))
    env.action_masks = lambda: np.ones(size, bool)
    with pytest.raises(ValueError, match="each of 2 actions"):
        drop_in(name, env).learn(32)


def test_no_index_from_a_teacher_or_a_buffer_reaches_a_kernel():
    def student():
        return drop_in("DQN", Noise(box(3), spaces.Discrete(2)))

    with pytest.raises(ValueError, match=r"the teacher advises \[7\]"):
        student().learn(32, algorithms.Advising(lambda seen: np.full(len(seen), 7)))
    (model := student().learn(32)).replay_buffer.actions[:] = -1
    with pytest.raises(IndexError, match="outside the space"):
        model.train(1, model.batch_size)
    sb3.DQN("MlpPolicy", Noise(box(30), spaces.Discrete(2)), buffer_size=50).learn(9).save_replay_buffer("other")
    with pytest.raises(ValueError, match="same shape"):
        student().load_replay_buffer("other")
