"""What needs no TORCS: the SCR client against a stand-in, the rules, and the errors."""

import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlathlon
from rlathlon import doctor
from rlathlon.adapters import find_task
from rlathlon.envs_custom.torcs import robot
from rlathlon.envs_custom.torcs.driving import automatic_gear, cruising_throttle
from rlathlon.envs_custom.torcs.installation import ROOT_VARIABLE, Installation
from rlathlon.envs_custom.torcs.raster import paint_faces
from rlathlon.envs_custom.torcs.sensors import ANGLES, sector_ranges
from tests.helpers import QUICK_PPO, advance_here, one_spec
from tests.scr_server import Toy, serving

FLAT_OUT = np.array([0.0, 1.0, 0.0])


def make(server, track="g-track-1", **options):
    return rlathlon.make(f"torcs/{track}", **{"address": server.address, "opening_frames": 0, "timeout": 20} | options)


def finish(env, action=FLAT_OUT):
    for steps in range(1, 10**4):  # noqa: B007
        _, reward, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            break
    return steps, reward, terminated, info


def replacing(old, new, since):
    return lambda count, message: message.replace(old, new) if count >= since else message


def test_sensors_and_actions_follow_the_protocol():
    with serving() as server, make(server, opponents=1, render_mode="rgb_array") as env:
        assert env.reset(seed=0)[1]["time"] == 0
        assert server.car.time == 0  # the countdown was sat out
        observation, reward, _, _, info = env.step(np.array([-3.0, 0.6, 0.25]))
        assert server.heard[-1] == "(accel 0.600)(brake 0.250)(clutch 0)(gear 1)(steer -1.000)(focus 360)(meta 0)"
        env.step(FLAT_OUT)
        assert "(gear 2)" in server.heard[-1]
        assert env.render().shape == (320, 320, 3)
    ranges, opponents = [(100 + angle) / 200 for angle in ANGLES], [1] * 18 + [0.25] + [1] * 17
    expected = [0.1 / math.pi, *ranges, -0.01, 0.2, 0.01, -0.02, 0.1, 0.2, 0.3, 0.4, 0.5, *opponents]
    np.testing.assert_allclose(observation, expected, rtol=1e-6)
    assert (reward, info["distance"], info["rank"]) == (pytest.approx(60 * math.cos(0.1)), 6, 2)


def test_laps_are_counted_and_timed():
    with serving() as server, make(server, laps=2) as env:
        for _ in range(2):
            env.reset()
            steps, _, terminated, info = finish(env)
            assert (steps, terminated, info["laps"], info["is_success"]) == (412, False, 2, True)
            assert (info["best_lap_time"], info["time"]) == pytest.approx((206 * 0.02, 412 * 0.02))
        assert server.races == 2


def test_another_track_is_noticed():
    with serving() as server, make(server, "aalborg") as env:
        env.reset()
        with pytest.raises(rlathlon.ServerError, match="races a track of 2058 m, but aalborg has 2588 m"):
            finish(env)


def test_the_servers_camera():
    with serving(Toy(camera=True)) as server, make(server, observation="pixels", frame_skip=6) as env:
        env.reset()
        observation = env.step(FLAT_OUT)[0]
    assert observation[0, 0].tolist() == [63, 2, 7, 63, 4, 7, 63, 6, 7]
    with serving() as server, make(server, observation="pixels") as env:  # noqa: SIM117
        with pytest.raises(rlathlon.ServerError, match="sends no 64x64 image"):
            env.reset()


def test_a_slow_agent_sees_the_present():
    with serving(wait=0.01) as server, make(server) as env:
        env.reset()
        while server.car.time < 0.5:
            time.sleep(0.01)
        assert env.step(FLAT_OUT)[4]["time"] > 0.3


def test_the_opening_is_seeded():
    with serving() as server, make(server, opening_frames=20) as env:
        first, other, again = (env.reset(seed=seed)[0][20] for seed in (1, 2, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("options", "tamper", "action", "ending"),
    [
        ({}, None, [0.8, 1, 0], (126, -1, True)),
        ({"penalty": -200, "frame_skip": 5}, None, [0.8, 1, 0], (26, -200, True)),
        ({"ends_off_track": False, "max_episode_steps": 150}, None, [1, 1, 0], (150, 99.5, False)),
        ({"reward": "centred", "max_episode_steps": 50}, None, [1, 1, 0], (50, 99.5 - 9.983 - 50, False)),
        ({}, None, [0, 0.04, 0], (501, 3.98, True)),
        ({"slow_speed": 1, "slow_after": 50}, None, [0, 0, 0], (51, 0, True)),
        ({"slow_speed": None, "max_episode_steps": 600}, None, [0, 0, 0], (600, 0, False)),
        ({}, (b"(angle 0.1)", b"(angle 2)"), [0, 1, 0], (10, 100 * math.cos(2), True)),
        ({"max_episode_steps": 10}, (b"(damage 0)", b"(damage 3)"), [0, 1, 0], (10, -1, False)),
        ({"max_episode_steps": 11}, (b"(damage 0)", b"(damage 3)"), [0, 1, 0], (11, 99.5, False)),
        ({"ends_on_damage": True}, (b"(damage 0)", b"(damage 3)"), [0, 1, 0], (10, -1, True)),
        ({}, (b"(damage 0)", b"(damage 10000)"), [0, 1, 0], (10, -1, True)),
        ({}, (b"(angle", b"***shutdown***"), [0, 1, 0], (10, 0, False)),
    ],
)
def test_rewards_and_endings(options, tamper, action, ending):
    with (
        serving(**{"tamper": replacing(*tamper, since=16)} if tamper else {}) as server,
        make(server, **options) as env,
    ):
        env.reset()
        assert finish(env, np.array(action))[:3] == pytest.approx(ending, abs=0.01)


@pytest.mark.parametrize(
    ("tamper", "words"),
    [
        (lambda count, message: message * (count < 9), "was silent for 1 seconds"),
        (replacing(b"(rpm 5000)", b"(rpm nan)", 9), "no sound 'rpm'"),
        (replacing(b"(wheelSpinVel 10 ", b"(wheelSpinVel ", 9), "no sound 'wheelSpinVel'"),
        (replacing(b"(", b"\xff", 9), "no sound 'angle'"),
    ],
)
def test_a_faulty_server_never_gives_a_score(tamper, words):
    with serving(tamper=tamper) as server, make(server, timeout=1) as env:
        env.reset()
        with pytest.raises(rlathlon.ServerError, match=words):
            finish(env)


def test_a_race_that_a_killed_client_left_is_restarted():
    with serving(wait=0.01) as server, make(server) as killed:
        killed.reset()
        killed.unwrapped.back_end._hang_up()
        killed.close()
        with make(server) as env:
            assert (env.reset()[1]["distance"], server.races) == (0, 2)


def test_a_run_fails_with_its_server_and_resumes_on_another(store):
    def spec_on(server, timeout):
        options = {"address": server.address, "timeout": timeout, "opening_frames": 0, "max_episode_steps": 40}
        keys = {"steps": 256, "checkpoint": {"every": 64}, "evaluation": {"every": 128, "episodes": 1}}
        return one_spec(QUICK_PPO, {"id": "torcs/g-track-1", "options": options}, **keys)

    with serving(tamper=lambda count, message: message * (count < 300)) as server:
        last = advance_here(spec := spec_on(server, 1), store)[-1]
    assert (last.kind, f"the SCR server at {server.address}" in last.message) == ("failed", True)
    assert "began no race in 1 seconds" in advance_here(spec, store)[-1].message
    with serving() as server:
        events = advance_here(moved := spec_on(server, 20), store)
    assert (moved.id, events[-1].kind) == (spec.id, "done")
    assert ", not exactly" in events[0].message
    assert find_task("torcs/g-track-1").identity() != find_task("torcs/g-track-1", {"address": 3001}).identity()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"reward": "centered"}, "Did you mean 'centred'"),
        ({"opponents": 8}, "at most 7"),
        ({"frame_skip": 0}, "at least 1"),
        ({"angles": [0, 1]}, "19 angles"),
        ({"angles": ["left"] * 19}, "19 angles"),
        ({"track": "aalborg"}, "cannot be set here"),
        ({"address": "here"}, "127.0.0.1:3001"),
        ({"address": 3001, "start": "anywhere"}, "always starts on its grid"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(rlathlon.InputError, match=words):
        find_task("torcs/g-track-1", options)


def pretend_to_install(root, machine=b"\x3e\x00", version=b"1.3.7"):
    installation = Installation(root / "usr/lib/x86_64-linux-gnu/torcs", root / "usr/share/games/torcs")
    for path, content in (
        (installation.binary, bytes(18) + machine),
        (installation.programs / "lib/libclient.so", b"\0" + version + b"\0"),
        (installation.data / "config/raceengine.xml", b""),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("installed", "machine", "words"),
    [
        (None, "x86_64", "`sudo apt install torcs`"),
        ({}, "aarch64", "only on Linux on amd64"),
        ({"machine": b"\x03\x00"}, "x86_64", "not a program for amd64"),
        ({"version": b"1.3.8"}, "x86_64", "TORCS is 1.3.8, and our robot knows only 1.3.7"),
        ({}, "x86_64", "`sudo apt install gcc libc6-dev`"),
    ],
)
def test_what_is_missing_is_named(installed, machine, words, tmp_path, monkeypatch, store):
    monkeypatch.setenv(ROOT_VARIABLE, str(tmp_path))
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr(robot, "compiler", lambda: None)
    if installed is not None:
        pretend_to_install(tmp_path, **installed)
    with pytest.raises(rlathlon.InputError, match=words):
        rlathlon.make("torcs/aalborg")
    monkeypatch.setattr(doctor, "_run_probe", lambda probe: doctor.Finding(probe.subject, "ok", ""))
    [finding] = [each for each in doctor.examine(store) if each.subject.startswith("torcs")]
    assert (finding.verdict, words in finding.detail) == ("warning", True)


def test_gears_and_the_cruising_throttle():
    assert [automatic_gear(speed) for speed in (-5, 50, 50.1, 81, 111, 141, 171, 300)] == [1, 1, 2, 3, 4, 5, 6, 6]

    def throttle(before, speed, steer=0.0, rear_spin=0.0):
        return cruising_throttle(before, [0] * 21 + [speed, 0, 0, 0, 0, rear_spin, rear_spin, 0], steer, 50)

    found = throttle(0.1, 40), throttle(0.1, 60), throttle(0.1, 40, 0.5), throttle(0.2, 40), throttle(0.2, 4.9)
    assert found == pytest.approx((0.11, 0.09, 0.09, 0.2, 0.4))
    assert (throttle(0.2, 40, rear_spin=3), throttle(0.2, -0.1)) == (0, 1)


@given(st.floats(-7, 7), st.integers(0, 35), st.floats(1, 300))
def test_sectors_go_clockwise_from_behind(yaw, sector, distance):
    bearing = yaw + math.pi - math.radians(10 * sector + 5)
    cars = np.array([[3, 4, 0, yaw], [3 + distance * math.cos(bearing), 4 + distance * math.sin(bearing), 0, 0]])
    assert sector_ranges(cars) == pytest.approx([200] * sector + [min(distance, 200)] + [200] * (35 - sector))


def test_a_floor_is_painted_in_perspective():
    """It is 1 m below the eye and 2 m wide, from behind the eye to 8 m ahead."""
    image = np.zeros((64, 64, 3), np.uint8)
    floor = np.array([[[-1.0, 1, -5], [1, 1, -5], [1, 1, 8], [-1, 1, 8]]])
    paint_faces(image, floor, np.array([[1, 2, 3]], np.uint8), 32.0, 32)
    below_horizon = np.arange(64) + 0.5 - 32
    np.testing.assert_allclose(image[..., 0].sum(axis=1), 2 * below_horizon * (below_horizon > 4), atol=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"training_tracks": ["g-trak-1"]}, "Did you mean 'g-track-1'"),
        ({"training_tracks": []}, "give a list"),
        ({"training_tracks": ["aalborg"], "address": 3001}, "your own race"),
    ],
)
def test_training_tracks_that_cannot_be_driven(options, message):
    with pytest.raises(rlathlon.InputError, match=message):
        rlathlon.make("torcs/aalborg", **options)
