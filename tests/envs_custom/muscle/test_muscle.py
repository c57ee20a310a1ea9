"""The muscle tasks on the real OpenSim and MuJoCo. `tox -e osim` compares the stepping with osim-rl's."""

import os
import subprocess
import sys

import numpy as np
import pytest

import rlathlon
from rlathlon.adapters import find_task

FAST = {"integrator": "SemiExplicitEuler2", "accuracy": 1e-2}


def make(name, **options):
    return rlathlon.make(f"muscle/{name}", **options).unwrapped


def excitations(env, count):
    return np.random.default_rng(0).uniform(size=(count, len(env.muscle_names)))


def named(env, observation):
    return dict(zip(env.observation_names, observation, strict=True))


def mirrored(mirror, values):
    return np.take(values, mirror.order, axis=-1) * mirror.signs


class Replaying:
    """In place of an environment's generator: one method gives these values."""

    def __init__(self, method, values):
        self._method, self._values, self._generator = method, values, np.random.default_rng(0)

    def __getattr__(self, name):
        return (lambda *_: np.array(self._values)) if name == self._method else getattr(self._generator, name)


def play(env, actions, seed=None):
    first, steps = env.reset(seed=seed)[0], [env.step(action) for action in actions]
    return np.array([first, *(step[0] for step in steps)]), np.array([step[1] for step in steps])


@pytest.mark.parametrize(
    ("name", "options", "draws"),
    [
        ("Run", {}, ("normal", [0.6, 1.3], [1.3, 0.6])),  # of the psoas: with the wrong muscle, this fails
        ("Prosthetics", {"prosthetic": False, "frame_skip": 2}, None),
        ("Prosthetics", {"prosthetic": False, "frame_skip": 2, "model": "2D", "difficulty": 1}, None),
        ("Walk", {}, ("uniform", [0.01] * 4 + [-0.01] * 4, [-0.01] * 4 + [0.01] * 4)),
        ("Walk", {"model": "3D", "frame_skip": 1}, ("uniform", [0.0] * 12, [0.0] * 12)),  # until its legs collide
    ],
)
def test_mirrored_actions_give_mirrored_states(name, options, draws):
    env, episodes = make(name, **options), []
    actions, symmetry = excitations(env, 5), env.symmetry
    for side, played in enumerate((actions, mirrored(symmetry.actions, actions)), 1):
        env.np_random = Replaying(draws[0], draws[side]) if draws else np.random.default_rng(0)
        episodes.append(play(env, played))
    (states, rewards), (other_states, other_rewards) = episodes
    sizes = np.maximum(1, abs(states).max(axis=0))
    assert abs((mirrored(symmetry.observations, other_states) - states) / sizes).max() < 2e-3
    assert abs(other_states - states).max() > 0.3
    np.testing.assert_allclose(other_rewards, rewards, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "options", "sizes", "limit"),
    [
        ("Run", {}, (39, 18), 200),
        ("Run", {"frame_skip": 3}, (39, 18), 334),
        ("Prosthetics", {}, (160, 19), 300),
        ("Prosthetics", {"model": "2d", "difficulty": 1}, (162, 19), 1000),
        ("Prosthetics", {"prosthetic": False}, (169, 22), 300),
    ],
)
def test_the_challenges_sizes(name, options, sizes, limit):
    env = rlathlon.make(f"muscle/{name}", **options)
    assert (len(env.reset()[0]), *env.action_space.shape, env.spec.max_episode_steps) == (*sizes, limit)
    assert (env.unwrapped.symmetry is None) == (sizes[1] == 19)


def test_a_limp_body_falls_when_the_challenges_does():
    """With its muscles brought to equilibrium first, as in later years, it would take 139 frames."""
    env, frames, has_fallen = make("Run", difficulty=0, frame_skip=1, accuracy=1e-3), 0, False
    assert named(env, env.reset()[0])["pelvis_ty"] == 0.91
    total = 0.0
    while not has_fallen:
        observation, reward, has_fallen, _, info = env.step(np.zeros(18))
        frames, total = frames + 1, total + reward
    assert (frames, named(env, observation)["pelvis_ty"] < 0.65) == (123, True)
    assert 0 < info["distance"] - total < 1e-3  # the cost of the joints' limits


@pytest.mark.parametrize(("name", "options"), [("Run", FAST), ("Walk", {}), ("Elbow", {})])
def test_skipping_frames_and_rendering_change_nothing(name, options):
    skipping, watched = (
        make(name, frame_skip=4, **options),
        make(name, frame_skip=1, render_mode="rgb_array", **options),
    )
    actions = excitations(skipping, 3)
    states, rewards = play(skipping, actions, seed=0)
    watched.reset(seed=0)
    steps = [(watched.step(action), watched.render()) for action in actions.repeat(4, axis=0)]
    np.testing.assert_array_equal([step[0] for step, _ in steps[3::4]], states[1:])
    np.testing.assert_allclose(np.reshape([step[1] for step, _ in steps], (3, 4)).sum(axis=1), rewards)
    assert (steps[0][1] != steps[-1][1]).any()


def test_obstacles_are_felt_seen_and_taken_away():
    env, flat = make("Run", difficulty=1, **FAST), make("Run", difficulty=0, **FAST)
    actions = np.full((3, 18), 0.3)
    on_the_flat, _ = play(flat, actions)
    env._draw_obstacles = lambda: [(-0.5, 0.0, 0.1), (0.0, -0.05, 0.1), (2.0, 0.01, 0.2)]
    on_a_sphere, _ = play(env, actions)
    env._draw_obstacles = lambda: [(30.0, 0.01, 0.2)]
    far_from_one, _ = play(env, actions)
    assert abs(on_a_sphere - on_the_flat)[:, :35].max() > 0.1
    np.testing.assert_allclose(far_from_one[:, :35], on_the_flat[:, :35], atol=1e-9)
    seen = [states[0, 35:].tolist() for states in (on_the_flat, on_a_sphere, far_from_one)]
    assert seen == [[-1, 0, 0, 0], [0, -0.05, 0.1, 1], [10, 0.01, 0.2, 1]]


def test_courses_are_drawn_as_in_the_challenge():
    env = make("Run", max_obstacles=5)
    strengths = named(env, env.reset(seed=0)[0])
    places, heights, radii = np.array([env._draw_obstacles() for _ in range(2000)]).T
    assert (places[:3].min(), places[:3].max()) == pytest.approx((1, 5), abs=0.01)
    assert (places[:3].mean(), places[3].mean(), places[4].mean()) == pytest.approx((3, 8, 11), abs=0.06)
    assert (radii.min(), radii.mean()) == pytest.approx((0.05, 0.1), abs=0.002)
    assert ((heights / radii)[:3].min(), (heights / radii)[3:].min()) == pytest.approx((-0.25, -0.05), abs=0.002)
    weakened, whole = (
        {name: muscle.getMaxIsometricForce() for name, muscle in each._body.muscles.items()}
        for each in (env, make("Run", difficulty=0))
    )
    shares = {name: force / whole[name] for name, force in weakened.items()}
    changed = {name: pytest.approx(strengths[f"{name}.strength"]) for name in ("iliopsoas_l", "iliopsoas_r")}
    assert {name: share for name, share in shares.items() if share != 1} == changed


@pytest.mark.parametrize("difficulty", [0, 1])
def test_the_reward_of_prosthetics(difficulty):
    env = make("Prosthetics", model="2D", difficulty=difficulty, **FAST)
    env.reset(seed=0)
    env._next_change = 2
    for frame, action in enumerate(excitations(env, 3), 1):
        observation, reward, *_ = env.step(action)
        seen = named(env, observation)
        effort = sum(value**2 for name, value in seen.items() if name.endswith(".activation"))
        if difficulty:
            miss = (seen["pelvis.vx"] - seen["target.vx"]) ** 2 + seen["target.vz"] ** 2
            assert (reward, seen["target.vx"] == 1.25) == (pytest.approx(10 - miss - effort / 1000), frame < 2)
        else:
            assert reward == pytest.approx(9 - (seen["pelvis.vx"] - 3) ** 2)


def overstrain_opensim(env):
    env._body.excite([1e300] * 18)
    env._excite = lambda _: vars(env).pop("_excite")


def make_opensim_stop_early(env):
    env._body._manager.setIntegratorMinimumStepSize(0.005)
    env._body._manager.setIntegratorAccuracy(1e-12)


def overstrain_mujoco(env):
    env._body.data.qvel[:] = 1e9


@pytest.mark.parametrize(
    ("name", "overstrain", "cost"),
    [("Run", overstrain_opensim, -500), ("Run", make_opensim_stop_early, -500), ("Walk", overstrain_mujoco, 0)],
)
def test_a_failure_of_the_integrator_ends_the_episode_and_is_counted(name, overstrain, cost):
    env = make(name)
    action = np.zeros(env.action_space.shape)
    sound = play(env, [action], seed=0)[0]
    overstrain(env)
    observation, reward, terminated, _, info = env.step(action)
    assert (reward, terminated, info["integrator_failures"]) == (cost, True, 1)
    np.testing.assert_array_equal(observation, sound[-1])
    np.testing.assert_array_equal(play(env, [action], seed=0)[0], sound)
    assert env.step(action)[4]["integrator_failures"] == 0


def test_the_integrator_is_used_and_is_part_of_the_protocol():
    choices = [{}, {"accuracy": 1e-2}, FAST]
    ends = [play(make("Run", difficulty=0, **options), np.full((2, 18), 0.5))[0][-1] for options in choices]
    assert all(0 < abs(end - ends[0]).max() < 0.5 for end in ends[1:])
    assert (ends[1] != ends[2]).any()
    protocols = [find_task("muscle/Run", options).protocol()["options"] for options in choices]
    assert [(each["integrator"], each["accuracy"]) for each in protocols] == [
        ("RungeKuttaMerson", 5e-5),
        ("RungeKuttaMerson", 1e-2),
        ("SemiExplicitEuler2", 1e-2),
    ]
    assert (
        find_task("muscle/Run", {"integrator": "runge-kutta-merson"}).identity() == find_task("muscle/Run").identity()
    )


def test_an_elbow_succeeds_within_a_fifth_of_a_radian():
    env, outcomes = make("Elbow"), set()
    for seed in range(12):
        env.reset(seed=seed)
        for _ in range(100):
            observation, _, _, is_over, info = env.step([0, 0, 0, 1, 1, 1])
        assert (is_over, observation[0] > 2) == (True, True)  # the flexors have bent it
        assert info["is_success"] == (abs(env.target - observation[0]) < 0.2)
        outcomes.add(info["is_success"])
    assert outcomes == {False, True}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Run", {"difficulty": 3}, "difficulty.*0, 1, 2"),
        ("Run", {"integrator": "RungeKutaMerson"}, "RungeKuttaMerson"),
        ("Run", {"accuracy": 0}, "between 0 and 1"),
        ("Run", {"max_obstacles": 21}, "0 to 20"),
        ("Prosthetics", {"model": "4D"}, "2D, 3D"),
        ("Walk", {"frame_skip": 0}, "at least 1"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(rlathlon.InputError, match=message):
        make(name, **options)


def test_opensim_leaves_the_process_as_it_was(tmp_path):
    code = """
import os, rlathlon
before = dict(os.environ)
env = rlathlon.make("muscle/Run", difficulty=0)
env.reset(), env.step(env.action_space.sample())
assert all(os.environ.get(name) == before.get(name) for name in ("PATH", "LD_LIBRARY_PATH"))
"""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, env=os.environ | {"LD_LIBRARY_PATH": "x"}
    )
    assert (result.returncode, result.stdout, result.stderr, list(tmp_path.iterdir())) == (0, b"", b"", [])
