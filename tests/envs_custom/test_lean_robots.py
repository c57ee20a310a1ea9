"""The oracle is Gymnasium's own class, given the same seeds and actions."""

import functools
import inspect
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.mujoco import hopper_v5

import rlathlon
from rlathlon.adapters import FAMILIES, find_task
from rlathlon.envs_custom.lean_robots import base, make_lean, planar
from rlathlon.envs_custom.registration import TRANSFER_ROBOTS

is_covered = pytest.mark.skipif(gym.__version__ not in base.COVERED_VERSIONS, reason="Gymnasium's own steps run")

MOVING = {"forward_reward_weight": 0.7, "ctrl_cost_weight": 0.3, "reset_noise_scale": 0.05}
POSITIONS = {"exclude_current_positions_from_observation": False}
HEALTH = {"healthy_reward": 0.3, "terminate_when_unhealthy": False}
UPRIGHT = MOVING | POSITIONS | HEALTH | {"healthy_z_range": [1.1, 1.26], "healthy_angle_range": [-0.05, 0.3]}
HUMAN = POSITIONS | {
    f"include_{part}_in_observation": False for part in ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")
}
ARM = {"reward_dist_weight": 0.7, "reward_control_weight": 0.3}
# Each option of each robot, away from its default, and with ranges that an episode soon leaves.
CHANGED = {
    "Ant": MOVING | POSITIONS | HEALTH
    | {"healthy_z_range": [0.5, 0.7], "contact_force_range": [0.0, 3.0], "contact_cost_weight": 0.01}
    | {"main_body": "aux_1", "include_cfrc_ext_in_observation": False},
    "HalfCheetah": MOVING | POSITIONS,
    "Hopper": UPRIGHT | {"healthy_state_range": [-3.0, 2.0]},
    "Humanoid": MOVING | HUMAN | HEALTH
    | {"healthy_z_range": [1.2, 1.39], "contact_cost_weight": 1e-4, "contact_cost_range": [0.1, 3.0]},
    "HumanoidStandup": HUMAN
    | {"ctrl_cost_weight": 0.3, "reset_noise_scale": 0.05, "uph_cost_weight": 2.0}
    | {"impact_cost_weight": 1e-5, "impact_cost_range": [0.1, 3.0]},
    "InvertedDoublePendulum": {"healthy_reward": 0.3, "reset_noise_scale": 0.05},
    "InvertedPendulum": {"reset_noise_scale": 0.05},
    "Pusher": ARM | {"reward_near_weight": 0.9},
    "Reacher": ARM,
    "Swimmer": MOVING | POSITIONS,
    "Walker2d": UPRIGHT,
}  # fmt: skip
every_robot = pytest.mark.parametrize("robot", CHANGED)


def exactly(value):
    """Tells 0.0 from -0.0, a float32 from a float64, and one order of keys from another."""
    if isinstance(value, dict):
        return [(key, exactly(part)) for key, part in value.items()]
    if isinstance(value, tuple):
        return [exactly(part) for part in value]
    return type(value), np.asarray(value).dtype, np.shape(value), np.asarray(value).tobytes()


def play(env, episodes=2, meddle=lambda robot: None):
    """Episodes take turns with float32 and float64 actions. Some actions lie outside the bounds."""
    generator, space, results = np.random.default_rng(0), env.action_space, []
    for episode in range(episodes):
        results.append(env.reset(seed=None if episode else 0))
        meddle(env.unwrapped)
        has_ended = False
        while not has_ended:
            action = generator.uniform(1.2 * space.low, 1.2 * space.high).astype("fd"[episode % 2])
            results.append(env.step(action))
            has_ended = results[-1][2] or results[-1][3]
    return exactly(tuple(results))  # only now, so that a result which shares the simulator's memory shows


def both(robot, steps=30, **options):
    ours, stock = (gym.make(f"{robot}-v5", steps, disable_env_checker=True, **options) for _ in range(2))
    make_lean(ours.unwrapped)
    return ours, stock


@pytest.fixture
def lean_steps(monkeypatch):
    """The actions of the steps that were ours."""
    actions, advance = [], base.LeanRobot._advance
    monkeypatch.setattr(
        base.LeanRobot, "_advance", lambda self, action: actions.append(action) or advance(self, action)
    )
    return actions


def test_the_version_that_ci_installs_is_covered():
    pins = (Path(__file__).parents[2] / "constraints.txt").read_text().split()
    assert any(f"gymnasium=={version}" in pins for version in base.COVERED_VERSIONS)


@is_covered
def test_every_option_of_every_robot_is_changed_here():
    assert sorted(CHANGED) == sorted(FAMILIES["mujoco"].task_names())
    for robot, changed in CHANGED.items():
        options = inspect.signature(find_task(f"mujoco/{robot}").creator()).parameters.keys()
        assert options - changed.keys() == {"xml_file", "frame_skip", "default_camera_config", "kwargs"}


@is_covered
@every_robot
@pytest.mark.parametrize(("steps", "episodes"), [(30, 2), pytest.param(1000, 4, marks=pytest.mark.long)])
@pytest.mark.parametrize("is_changed", [False, True])
def test_a_task_has_gymnasiums_episodes(robot, is_changed, steps, episodes, lean_steps):
    options = {"max_episode_steps": steps} | (CHANGED[robot] | {"frame_skip": 3} if is_changed else {})
    ours, stock = rlathlon.make(f"mujoco/{robot}", **options), gym.make(f"{robot}-v5", **options)
    results = play(ours, episodes)
    assert results == play(stock, episodes)
    assert len(lean_steps) == len(results) - episodes
    assert ours.spec.entry_point == stock.spec.entry_point
    assert exactly(ours.unwrapped.data.cfrc_ext) == exactly(stock.unwrapped.data.cfrc_ext)


@every_robot
@pytest.mark.parametrize("kind", [np.float32, lambda value: np.ceil(value).astype(int).tolist()], ids=["f32", "int"])
def test_options_of_other_types_round_as_in_gymnasium(robot, kind):
    changed = {name: value for name, value in CHANGED[robot].items() if name != "reset_noise_scale"}
    ours, stock = both(
        robot, 10, **{key: kind(value) for key, value in changed.items() if type(value) in (float, list)}
    )
    assert play(ours) == play(stock)


@pytest.mark.long
@every_robot
def test_each_option_alone(robot):
    for name, value in CHANGED[robot].items():
        ours, stock = both(robot, 100, **{name: value})
        assert play(ours) == play(stock), name


def test_a_bound_for_each_number_and_another_model():
    ours, stock = both("Hopper", healthy_state_range=(np.linspace(-5, -1, 10), 2.0))
    assert play(ours) == play(stock)
    ours, stock = both("Hopper", xml_file="walker2d.xml")
    assert play(ours) == play(stock)


@pytest.mark.parametrize("robot", ["Hopper", "Walker2d", "InvertedDoublePendulum"])
def test_high_speeds_are_clipped(robot):
    def hurl(env):
        env.data.qvel[:] = 60 * (-1) ** np.arange(env.model.nv)

    ours, stock = both(robot)
    assert play(ours, meddle=hurl) == play(stock, meddle=hurl)
    hurl(ours.unwrapped)
    assert 10 in abs(ours.step(ours.action_space.low)[0])


@is_covered
@pytest.mark.parametrize("name", TRANSFER_ROBOTS)
def test_a_transfer_robot_has_the_episodes_of_gymnasiums_step(name, lean_steps, monkeypatch):
    options = CHANGED[name.removesuffix("Drift")] | {"mass_scale": [0.8, 1.2]} if "Drift" in name else {}
    results = play(rlathlon.make(f"transfer/{name}", max_episode_steps=20, **options))
    monkeypatch.setattr(gym, "__version__", "1.99.0")
    assert play(rlathlon.make(f"transfer/{name}", max_episode_steps=20, **options)) == results
    assert len(lean_steps) == len(results) - 2


def _other_simulation(env):
    other = gym.make("Hopper-v5").unwrapped
    other.reset(seed=1)
    env.model, env.data = other.model, other.data


@pytest.mark.parametrize(
    "meddle",
    [
        lambda env: setattr(env, "control_cost", lambda action: 5.0),
        lambda env: setattr(env, "_exclude_current_positions_from_observation", False),
        lambda env: setattr(env.model.opt, "timestep", 0.003),
        lambda env: env.set_state(env.init_qpos, env.init_qvel + 1),
        _other_simulation,
    ],
)
def test_what_a_wrapper_changes_takes_effect(meddle):
    ours, stock = both("Hopper")
    assert play(ours, meddle=meddle) == play(stock, meddle=meddle)
    assert play(ours) == play(stock)


def test_a_patched_class_and_a_subclass_keep_their_methods(monkeypatch):
    class Costly(planar.HopperEnv):
        def control_cost(self, action):
            return 5.0

    env = Costly()
    env.reset(seed=0)
    assert env.step(np.zeros(3))[4]["reward_ctrl"] == -5
    ours, stock = both("Hopper")
    assert play(ours) == play(stock)
    never = functools.wraps(hopper_v5.HopperEnv.is_healthy.fget)(lambda self: False)
    monkeypatch.setattr(hopper_v5.HopperEnv, "is_healthy", property(never))
    assert play(ours) == play(stock)


def test_other_actions_get_gymnasiums_answer():
    ours, stock = both("Hopper")
    ours.reset(seed=0), stock.reset(seed=0)
    for action in ([0.1, 0.2, 0.3], np.array([1, 0, -1]), np.linspace(-1, 1, 6)[::2]):
        assert exactly(ours.step(action)) == exactly(stock.step(action))
    with pytest.raises(ValueError, match="dimension mismatch"):
        ours.step(np.zeros(1))


@is_covered
def test_a_pickled_robot_keeps_its_options_and_its_speed(lean_steps):
    ours, stock = both("Hopper", **CHANGED["Hopper"])
    ours.reset(seed=5)
    assert play(pickle.loads(pickle.dumps(ours))) == play(stock)
    assert lean_steps


def test_the_weight_that_gymnasium_ignores_gets_a_note():
    assert "no effect" in find_task("mujoco/HumanoidStandup", {"uph_cost_weight": 2}).notes[0]
    assert not find_task("mujoco/HumanoidStandup").notes
