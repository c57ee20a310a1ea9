"""The oracles are closed forms, Gymnasium's stock robots, and MuJoCo's own compiler."""

import math
import pickle

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlathlon
from rlathlon.adapters import find_task

ROBOTS = ["Hopper", "Walker2d", "Ant", "Humanoid"]
every_robot = pytest.mark.parametrize("robot", ROBOTS)


def robot_of(name, **options):
    env = rlathlon.make(f"transfer/{name}", **options).unwrapped
    env.reset(seed=0)
    return env


def trajectory(env, steps=60):
    actions = np.random.default_rng(0).uniform(-0.4, 0.4, (steps, *env.action_space.shape))
    return np.array([env.reset(seed=0)[0], *(env.step(action)[0] for action in actions)])


def fall(env, steps):
    """The velocity that the centre of mass gains high above the floor, and the time that it took."""
    model, data = env.model, env.data
    mujoco.mj_resetData(model, data)
    data.qpos[2 if model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE else 1] += 50
    mujoco.mj_step(model, data, steps)
    mujoco.mj_forward(model, data)
    mujoco.mj_subtreeVel(model, data)
    return data.subtree_linvel[1].copy(), data.time


def recompiled(env, torso_len, foot_len, *, keep_mass):
    spec, stock = mujoco.MjSpec.from_file(env.fullpath), mujoco.MjModel.from_xml_path(env.fullpath)
    spec.geom("torso_geom").size[1], spec.body("torso").pos[2] = torso_len, 1.05 + torso_len
    for body in spec.bodies:
        if body.name.startswith("thigh"):
            body.pos[2] = -torso_len
        if body.name.startswith("foot"):
            body.geoms[0].size[1] = foot_len
        if keep_mass and body.name != "world":
            original, body.explicitinertial = stock.body(body.name), True
            body.mass, body.inertia, body.ipos, body.iquat = (
                original.mass[0],
                original.inertia,
                original.ipos,
                original.iquat,
            )
    spec.compiler.inertiafromgeom = not keep_mass
    return spec.compile()


@pytest.mark.parametrize(
    ("robot", "source", "target"),
    [
        ("Hopper", {"torso_len": 0.2, "foot_len": 0.195}, {"torso_len": 0.4, "foot_len": 0.39, "gravity": 9.81}),
        ("Walker2d", {"torso_len": 0.2, "foot_len": 0.1}, {"torso_len": 0.4, "foot_len": 0.2, "wind": 0}),
        ("Ant", {"gravity": 9.81, "wind": 0}, {"gravity": 19.62, "wind": 1}),
        ("Humanoid", {"gravity": 9.81, "wind": 0}, {"gravity": 19.62, "wind": 1}),
    ],
)
def test_the_source_is_the_stock_robot_and_the_target_is_not(robot, source, target):
    stock, in_source, in_target = gym.make(f"{robot}-v5").unwrapped, robot_of(robot, domain="source"), robot_of(robot)
    assert (source.items() <= in_source.parameters.items(), target.items() <= in_target.parameters.items()) == (
        True,
        True,
    )
    if "wind" in source:
        stock.model.opt.density, stock.model.opt.viscosity = 1.2, 2e-5
    np.testing.assert_allclose(trajectory(in_source, 20), trajectory(stock, 20), rtol=1e-7, atol=1e-7)
    assert abs(trajectory(in_target) - trajectory(stock)).max() > 0.1
    np.testing.assert_array_equal(trajectory(pickle.loads(pickle.dumps(in_source))), trajectory(in_source))


@every_robot
@pytest.mark.parametrize("gravity", [3.7, 15.0])
def test_free_fall(robot, gravity):
    velocity, seconds = fall(robot_of(robot, gravity=gravity, wind=0, mass_scale=1000), 50)  # heavy beside the air
    assert velocity[2] == pytest.approx(-gravity * seconds, rel=2e-3)


@pytest.mark.parametrize(("robot", "newtons"), [("Ant", 0.256), ("Humanoid", 0.223)])
def test_the_targets_headwind_has_the_studys_force(robot, newtons):
    env = robot_of(robot)
    mujoco.mj_resetData(env.model, env.data)
    mujoco.mj_forward(env.model, env.data)
    assert env.data.qfrc_fluid[0] == pytest.approx(-newtons, abs=1e-3)


@every_robot
def test_wind_pushes_with_its_square_and_moves_a_heavy_robot_less(robot):
    def drift(**options):
        env = robot_of(robot, gravity=0, **options)
        env.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_LIMIT  # or the ant's legs would snap into range
        return fall(env, 3)[0][0]

    still = drift(wind=0)
    light, strong, heavy, behind = (
        drift(**options) - still for options in ({"wind": 2}, {"wind": 4}, {"wind": 2, "mass_scale": 2}, {"wind": -2})
    )
    assert light < 0
    assert [strong / light, heavy / light, behind / light] == pytest.approx([4, 0.5, -1], rel=0.02)


@pytest.mark.parametrize("robot", ROBOTS[:2])
@settings(max_examples=6)
@given(torso_len=st.floats(0.1, 0.5), foot_len=st.floats(0.05, 0.5), keep_mass=st.booleans())
def test_a_resized_robot_is_the_one_that_the_compiler_makes(robot, torso_len, foot_len, keep_mass):
    env = robot_of(robot, torso_len=torso_len, foot_len=foot_len, recompute_mass=not keep_mass)
    expected = recompiled(env, torso_len, foot_len, keep_mass=keep_mass)
    for field in ("geom_rbound", "geom_aabb", "bvh_aabb", "body_pos", "body_mass", "body_inertia", "body_invweight0"):
        np.testing.assert_allclose(getattr(env.model, field), getattr(expected, field), atol=1e-9, err_msg=field)
    ours = trajectory(env, 30)
    env.model, env.data = expected, mujoco.MjData(expected)
    np.testing.assert_allclose(ours, trajectory(env, 30), atol=1e-5)
    assert ours[0, 0] == pytest.approx(1.25, abs=0.01)


@pytest.mark.parametrize(("robot", "kept", "recomputed"), [("Hopper", 15.820, 23.372), ("Walker2d", 23.677, 31.343)])
def test_mass_is_kept_unless_asked(robot, kept, recomputed):
    options = {}, {"recompute_mass": True}, {"mass_scale": 2}
    masses = [robot_of(robot, **each).model.body_subtreemass[0] for each in options]
    assert masses == pytest.approx([kept, recomputed, 2 * kept], abs=2e-3)


@pytest.mark.parametrize("robot", ROBOTS[:2])
@pytest.mark.parametrize("degrees", [-40, 40])
def test_a_long_foot_meets_the_floor_as_it_touches(robot, degrees):
    env = robot_of(robot)
    model, data, foot = env.model, env.data, env.model.geom("foot_geom")
    mujoco.mj_resetData(model, data)
    data.joint("foot_joint").qpos = math.radians(degrees)
    mujoco.mj_forward(model, data)
    lowest = data.geom_xpos[foot.id, 2] - abs(data.geom_xmat[foot.id, 8]) * foot.size[1] - foot.size[0]
    data.qpos[1] -= lowest + 0.003
    mujoco.mj_forward(model, data)
    depths = [contact.dist for contact in data.contact if set(contact.geom) == {foot.id, model.geom("floor").id}]
    assert min(depths) == pytest.approx(-0.003, abs=1e-9)


@every_robot
def test_friction_and_damping_scale_the_forces(robot):
    def forces(**options):
        env = robot_of(robot, domain="source", **options)
        env.data.qpos[2 if robot in ROBOTS[2:] else 1] -= 0.7 if robot == "Ant" else 0.2
        env.data.qvel[:] = 1
        mujoco.mj_forward(env.model, env.data)
        return env.data.contact.friction[:, 0].copy(), env.data.qfrc_damper.copy()

    for scaled, plain, factor in zip(forces(friction_scale=0.25, damping_scale=3), forces(), (0.25, 3), strict=True):
        assert abs(plain).max() > 0
        np.testing.assert_allclose(scaled, factor * plain)


@pytest.mark.parametrize(
    ("robot", "waves"),
    [
        ("Hopper", {"torso_len": (0.4, 0.1, 0.2), "foot_len": (0.39, 0.1, 0.2)}),
        ("Walker2d", {"torso_len": (0.2, 0.1, 0.3), "foot_len": (0.1, 0.05, 0.3)}),
        ("Ant", {"gravity": (14.715, 4.905, 0.5), "wind": (1, 0.2, 0.5)}),
        ("Humanoid", {"gravity": (14.715, 4.905, 0.5), "wind": (1, 0.5, 0.5)}),
    ],
)
def test_drift_follows_the_studys_schedule(robot, waves):
    env = rlathlon.make(f"transfer/{robot}Drift")
    model = env.unwrapped.model
    for k in (1, 2, 3, 4, 1, 2):
        env.reset(seed=7 if k == 1 else None)
        expected = {name: mean + size * math.sin(rate * k) for name, (mean, size, rate) in waves.items()}
        assert expected.items() <= env.step(env.action_space.sample())[4].items()
        if "wind" in waves:
            assert [-model.opt.gravity[2], -model.opt.wind[0]] == list(expected.values())
        else:
            assert [model.geom(name).size[1] for name in ("torso_geom", "foot_geom")] == list(expected.values())
    held = robot_of(f"{robot}Drift", episode=2)
    assert held.reset()[1].items() >= expected.items()


def test_ranges_are_drawn_for_each_episode_from_the_seed():
    options = {"gravity": [5, 15], "mass_scale": {"low": "0.5", "high": 2}, "source": {"foot_len": [0.1, 0.3]}}
    task = find_task("transfer/Hopper", options)

    def draws(env, name):
        return [env.reset(seed=None if index else 3)[1][name] for index in range(50)]

    env = task.make()
    gravities = draws(env, "gravity")
    assert (5 <= min(gravities) < 6, 14 < max(gravities) <= 15, gravities == draws(env, "gravity")) == (True,) * 3
    assert env.unwrapped.model.body_mass.sum() == pytest.approx(
        15.82 * env.unwrapped.parameters["mass_scale"], abs=0.01
    )
    source = task.source().make()
    assert [len(set(draws(each, "foot_len"))) for each in (env, source)] == [1, 50]
    assert set(draws(source, "gravity")) == {9.81}


def test_spelling_out_defaults_makes_the_same_task():
    spelt = {"torso_len": 0.4, "gravity": [9.81, 9.81], "domain": "target", "source": {"foot_len": 0.195}}
    assert find_task("rlathlon/Hopper-v0", spelt).identity() == find_task("transfer/Hopper").identity()
    assert (
        find_task("transfer/Hopper", {"torso_len": 0.4, "domain": "source"}).make().unwrapped.parameters["torso_len"]
        == 0.4
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Hopper", {"gravty": 5}, "gravty: no such setting. Did you mean 'gravity'"),
        ("Hopper", {"gravity": -9.81}, "gravity: must be 0 or more: it is the pull downwards"),
        ("Hopper", {"foot_len": [0.3, 0.1]}, r"foot_len: .* \[low, high\]"),
        ("Hopper", {"mass_scale": [0, 1]}, "above 0"),
        ("Hopper", {"wind": math.nan}, "does not fit"),
        ("Hopper", {"domain": "real"}, "Choose from: target, source"),
        ("Hopper", {"source": {"winds": 1}}, "source.winds: no such parameter"),
        ("Hopper", {"episode": 3}, "episode: cannot be set here"),
        ("HopperDrift", {"episode": 0}, "counted from 1"),
        ("Ant", {"foot_len": 0.3}, "foot_len: no such setting"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(rlathlon.InputError, match=message):
        rlathlon.make(f"transfer/{name}", **options)


@pytest.mark.parametrize(
    ("domain", "throttle", "score"),
    [
        ("target", lambda ice: min(1, 1 / (2 * ice)), find_task("transfer/IcyRoad").reference().expert),
        ("target", lambda ice: ice * 1e4 % 1, find_task("transfer/IcyRoad").reference().random),
        ("target", lambda ice: 0.5, 5),
        ("target", lambda ice: 1, 0),
        ("source", lambda ice: 1, 20),
    ],
)
def test_the_icy_roads_closed_forms(domain, throttle, score):
    env, total = rlathlon.make("transfer/IcyRoad", domain=domain), 0.0
    for seed in range(1000):
        (ice, _), truncated = env.reset(seed=seed)[0], False
        while not truncated:
            (ice, _), reward, _, truncated, _ = env.step([throttle(float(ice))])
            total += reward
    assert total / 1000 == pytest.approx(score, abs=0.25)
