"""Each simulator beside the environment that it stands in for, bit for bit."""

import copy
import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

import rlathlon
from rlathlon.common.kernels.calls import bits_of, simulate
from rlathlon.envs_custom.compiled import classic
from rlathlon.envs_custom.compiled.finding import simulator_of

GAMES = ["Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"]


def play_both(make, steps, *, choose=None, meddle=lambda env, random: None, goes_on=False, seed=0):
    """Returns the rewards, and how many episodes have ended. The state is handed back and forth now and then."""
    original, borrowed, random = make().unwrapped, make().unwrapped, np.random.default_rng(seed)
    original.action_space.seed(seed)
    rewards, ends, simulator, seeds = [], 0, None, iter([seed])
    for step in range(steps):
        if simulator is None:
            start = next(seeds, None)
            for env in (original, borrowed):
                env.reset(seed=start)
                meddle(env, np.random.default_rng([seed, step]))
            simulator = simulator_of(borrowed)
            simulator.load()
        action = original.action_space.sample() if choose is None else choose(original, random)
        expected, *outcome, info = original.step(action)
        seen, state, bits = np.zeros(expected.size), simulator.record.ctypes.data, bits_of(simulator.bits())
        assert list(simulate(simulator.address(), state, np.array(action, float, ndmin=1), bits, seen)) == outcome
        assert seen.astype(expected.dtype).tobytes() == expected.tobytes(), step
        rewards.append(outcome[0])
        ends += outcome[1]
        if outcome[1] or outcome[2] or random.random() < 0.05:
            simulator.store()
            assert simulator.info() == info
            assert np.array_equal(getattr(borrowed, "state", 0), getattr(original, "state", 0))
            if goes_on:
                original.game.env.terminal = borrowed.game.env.terminal = False
            simulator.load()
        if not goes_on and (outcome[1] or outcome[2] or step % 400 == 399):
            simulator = None
    return rewards, ends


def pumping(env, random):
    """Mostly along the motion, which reaches the walls, the limits of speed and the goals."""
    if random.random() < 0.2:
        return env.action_space.sample()
    is_forward = env.state[-1] > 0
    return (
        2 * is_forward
        if isinstance(env.action_space, gym.spaces.Discrete)
        else (env.action_space.low, env.action_space.high)[int(is_forward)]
    )


@pytest.mark.parametrize(
    ("task", "options", "choose"),
    [
        ("CartPole", {}, None),
        ("CartPole", {"sutton_barto_reward": True}, None),
        ("Pendulum", {}, None),
        ("Pendulum", {"g": 9.81}, pumping),
        ("Acrobot", {}, pumping),
        ("MountainCar", {}, pumping),
        ("MountainCar", {"goal_velocity": 0.03}, pumping),
        ("MountainCarContinuous", {}, pumping),
        ("MountainCarContinuous", {"goal_velocity": 0.05}, pumping),
    ],
)
def test_a_classic_simulator_plays_gymnasiums_episodes(task, options, choose):
    _, ends = play_both(lambda: rlathlon.make(f"classic/{task}", **options), 6000, choose=choose)
    assert ends > 3 or task == "Pendulum"


@pytest.mark.parametrize("kind", classic.SIMULATORS)
def test_it_follows_attributes_that_were_changed_and_states_far_from_the_start(kind):
    simulator = classic.SIMULATORS[kind]

    def meddle(env, random):
        for name in set(simulator._settings.split()) - simulator._required.keys():
            setattr(env, name, getattr(kind(), name) * random.uniform(0.7, 1.4))
        env.state = env.state * random.uniform(-1, 2.2) + random.uniform(-0.07, 0.07, len(env.state))

    for seed in range(30):
        play_both(kind, 40, meddle=meddle, seed=seed)


@pytest.mark.parametrize("options", [{}, {"slip": 0.75}, {"map": ["S..", ".#G"], "slip": 0.3, "max_episode_steps": 5}])
def test_lava_worlds_simulator_plays_its_episodes(options):
    rewards, ends = play_both(lambda: rlathlon.make("grid/LavaWorld", **options), 2000)
    assert ends > 50
    assert any(rewards) or "map" not in options


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize(
    "options", [{}, {"sticky_action_prob": 0.6, "full_action_space": True, "difficulty_ramping": False}]
)
def test_minatars_simulators_play_its_episodes(game, options):
    play_both(lambda: rlathlon.make(f"minatar/{game}", **options), 1500)


def forward(env, random):
    """It crosses the road, brings divers up, and follows the ball."""
    rules = env.game.env
    if env.game.env_name == "breakout" and random.random() < 0.9:
        return 0 if rules.pos == rules.ball_x else 1 + (rules.pos < rules.ball_x)
    if env.game.env_name == "freeway" and random.random() < 0.7:
        return 1
    if env.game.env_name == "seaquest" and rules.diver_count in (1, 6) and random.random() < 0.1 * rules.diver_count:
        return 2
    return env.action_space.sample()


@pytest.mark.parametrize("game", sorted(set(GAMES) - {"Breakout"}))
@pytest.mark.parametrize("steps", [5000, pytest.param(100_000, marks=pytest.mark.long)])
@pytest.mark.parametrize("ramping", [True, False])
def test_they_agree_deep_in_a_game_that_goes_on_after_each_death(game, steps, ramping):
    def make():
        return rlathlon.make(f"minatar/{game}", difficulty_ramping=ramping)

    rewards, ends = play_both(make, steps, choose=forward, goes_on=True)
    assert sum(rewards) > 20
    assert ends


def test_breakout_builds_a_new_wall():
    def nearly_cleared(env, random):
        env.game.env.brick_map[:] *= random.random((10, 10)) < 0.05

    rewards, _ = play_both(lambda: rlathlon.make("minatar/Breakout"), 5000, choose=forward, meddle=nearly_cleared)
    assert sum(rewards) > 100


def test_seaquest_treats_equal_things_as_minatar_does():
    def crowd(env, random):
        rules = env.game.env
        rules.sub_y, rules.diver_count, rules.oxygen = (int(random.integers(high)) for high in (3, 7, 200))
        for name, timers in {"f_bullets": 0, "e_bullets": 0, "e_fish": 1, "divers": 1, "e_subs": 2}.items():
            places = np.c_[random.choice([0, 1, 3, 4, 9], 9), random.integers(1, 3, 9)]
            setattr(rules, name, np.c_[places, random.integers(0, 2, (9, 1 + timers))].tolist())

    rewards, _ = play_both(lambda: rlathlon.make("minatar/Seaquest"), 3000, meddle=crowd)
    assert max(rewards) > 3


class Heavier(CartPoleEnv):
    def step(self, action):
        self.gravity += 0.1
        return super().step(action)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        (Heavier, {}),
        (CartPoleEnv, {"kinematics_integrator": "semi-implicit euler"}),
        (CartPoleEnv, {"gravity": np.float32(9.8)}),
        (CartPoleEnv, {"state": np.zeros(4, np.float32)}),
        (CartPoleEnv, {"render_mode": "human"}),
        (CartPoleEnv, {"step": print}),
        (CartPoleEnv, {"action_space": gym.spaces.Discrete(3)}),
        (gym.envs.classic_control.AcrobotEnv, {"torque_noise_max": 0.1}),
        (gym.envs.classic_control.AcrobotEnv, {"book_or_nips": "nips"}),
        (gym.envs.classic_control.AcrobotEnv, {"_terminal": lambda: False}),
    ],
)
def test_an_environment_that_differs_has_no_simulator(kind, changes):
    (env := kind()).reset(seed=0)
    assert (simulator_of(copy.copy(env)) is None) == (kind is Heavier)
    vars(env).update(changes)
    assert simulator_of(env) is None


@pytest.mark.parametrize(
    ("owner", "name", "value"), [(gym, "__version__", "1.5.0"), (np, "sin", lambda x: math.sin(x) * (1 + 2**-50))]
)
def test_another_version_or_other_rounding_leaves_it_to_gymnasium(monkeypatch, owner, name, value):
    (env := CartPoleEnv()).reset(seed=0)
    monkeypatch.setattr(classic, "_passes_trial", classic._passes_trial.__wrapped__)
    assert simulator_of(env) is not None
    monkeypatch.setattr(owner, name, value)
    assert simulator_of(env) is None


def test_a_method_that_is_replaced_in_the_class_is_called(monkeypatch):
    (env := gym.envs.classic_control.AcrobotEnv()).reset(seed=0)
    assert simulator_of(env) is not None
    monkeypatch.setattr(type(env), "_terminal", lambda self: False)
    assert simulator_of(env) is None
