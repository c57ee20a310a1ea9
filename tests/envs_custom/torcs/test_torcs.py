"""These drive Debian's TORCS: `tox -e torcs`."""

import itertools
import math
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.envs_custom.torcs import robot
from rlathlon.envs_custom.torcs.connection import Connection, Grid
from rlathlon.envs_custom.torcs.installation import ROOT_VARIABLE, Installation
from rlathlon.envs_custom.torcs.known_tracks import KNOWN_TRACKS
from rlathlon.envs_custom.torcs.sensors import GROUPS, Command
from rlathlon.tracking.store import Store
from tests.helpers import advance_here, assert_same_run, is_alive, kill_at, one_spec, wait_for
from tests.helpers import rlathlon as command
from tests.scr_server import serving

pytestmark = pytest.mark.torcs
FAN = list(range(-90, 91, 10))


def simple_controller(observation, target_speed=70):
    steer = np.clip(10 * observation[0] - 0.5 * observation[20], -1, 1)
    return np.array([round(float(steer), 3), 0.5 * (300 * observation[21] < target_speed), 0])


def drive(env, seed=0, policy=simple_controller):
    observation, _ = env.reset(seed=seed)
    terminated = truncated = False
    while not (terminated or truncated):
        step = observation, _, terminated, truncated, _ = env.step(policy(observation))
        yield step


def trace(env, steps, seed=0, meddle=lambda step: None):
    return [
        (step[0].tolist(), step[1:], meddle(index)) for index, step in zip(range(steps), drive(env, seed), strict=False)
    ]


def processes(env):
    parent = psutil.Process(env.unwrapped.back_end._connection.process.pid)
    return [parent, *parent.children()]


def test_the_simple_controller_laps_without_damage():
    with rlathlon.make("torcs/g-track-1", angles=FAN, laps=1) as env:
        steps = list(drive(env))
    _, _, terminated, _, info = steps[-1]
    assert (terminated, info["laps"], info["damage"], info["distance"]) == (False, 1, 0, pytest.approx(2057.6, abs=0.5))
    assert info["last_lap_time"] == pytest.approx(2057.6 / 70 * 3.6, rel=0.05)
    seen = np.array([step[0] for step in steps])
    np.testing.assert_allclose(
        200 * seen[:, [1, 19]] * np.cos(np.pi * seen[:, :1]), 7.5 + seen[:, 20:21] * [-7.5, 7.5], atol=0.02
    )
    seconds = np.diff([0, *(step[4]["time"] for step in steps)])
    assert np.dot([step[1] for step in steps], seconds) / 3.6 == pytest.approx(info["distance"], rel=0.01)


def test_torcs_follows_its_caller_from_core_to_core_and_leaves_it_free():
    allowed = os.sched_getaffinity(0)
    with rlathlon.make("torcs/g-track-1") as env:
        env.reset(seed=0)
        assert os.sched_getaffinity(0) == allowed
        try:
            for core in sorted(allowed)[:2]:
                os.sched_setaffinity(0, {core})
                env.step(np.zeros(3))
                assert processes(env)[-1].cpu_affinity() == [core]
        finally:
            os.sched_setaffinity(0, allowed)


def ranges_by_brute_force(edges, x, y, yaw):
    """Every ray against every short piece of both edges."""
    starts = (edges[..., 0] + 1j * edges[..., 1]) - complex(x, y)
    turned = np.exp(-1j * (yaw - np.radians(FAN)))[:, None]
    first, last = starts[:-1].ravel() * turned, starts[1:].ravel() * turned
    with np.errstate(all="ignore"):
        along = first.real + (last.real - first.real) * first.imag / (first.imag - last.imag)
    return np.where((first.imag * last.imag <= 0) & (along > 0), along, 200).min(axis=1).clip(max=200)


@pytest.mark.parametrize("track", KNOWN_TRACKS)
def test_range_finders_on_every_track(track):
    errors = []
    with rlathlon.make(f"torcs/{track}", angles=FAN, start="anywhere", frame_skip=20, opening_frames=0) as env:
        back_end = env.unwrapped.back_end
        for seed in range(30):
            observation, *_, info = next(drive(env, seed))
            across = 200 * (observation[1] + observation[19])
            assert (across, info["damage"]) == (pytest.approx(KNOWN_TRACKS[track][2], abs=0.05), 0)
            x, y, z, yaw = back_end._cars()[0]
            edges, here = back_end.track.edges, back_end.track.section_at(back_end._latest.from_line)
            assert 0 < z - edges[here, :, 2].min() < 1.5 + np.ptp(edges[here, :, 2])
            nearby = np.take(edges, range(here - 150, here + 150), axis=0, mode="wrap")
            errors += list(abs(200 * observation[1:20] - ranges_by_brute_force(nearby, x, y, yaw)))
    # A ray that grazes an edge may meet the curve and miss its chords.
    assert np.median(errors) < 0.02
    assert np.mean(np.array(errors) > 0.5) < 0.02


def test_starts_are_seeded_and_cover_the_track():
    with rlathlon.make("torcs/aalborg", start="anywhere", opening_frames=0) as env:
        starts = [(env.reset(seed=seed)[0][20], env.unwrapped.back_end._latest.from_line) for seed in range(40)]
    assert {round(float(lane), 1) for lane, _ in starts} == {-0.5, -0.3, 0, 0.3, 0.5}
    assert {int(4 * place / 2587.5) for _, place in starts} == {0, 1, 2, 3}
    with rlathlon.make("torcs/aalborg") as env:
        assert trace(env, 5, seed=1) == trace(env, 5, seed=1) != trace(env, 5, seed=2)


def test_steering_alone_and_a_slow_lap():
    """TORCS would take a robot off the track after 290 s."""
    with rlathlon.make("torcs/g-track-1", pedals=False, target_speed=22, laps=1, max_episode_steps=30_000) as env:
        *_, (_, _, terminated, _, info) = drive(env, policy=lambda seen: simple_controller(seen)[:1])
    assert (terminated, info["laps"], info["simulator_failures"]) == (False, 1, 0)
    assert info["last_lap_time"] > 300


def test_a_crash_does_damage():
    with rlathlon.make("torcs/g-track-1", ends_off_track=False, ends_on_damage=True) as env:
        *_, (observation, reward, terminated, _, info) = drive(env, policy=lambda _: np.array([0, 0.6, 0]))
    assert (reward, terminated, info["damage"] > 0) == (-1, True, True)
    np.testing.assert_allclose(observation[1:20], -1 / 200)


def test_opponents_are_seen_and_repeat():
    with rlathlon.make("torcs/michigan", opponents=7, opening_frames=0, frame_skip=10) as env:
        observation, info = env.reset(seed=0)
        assert (info["rank"], 10 < 200 * observation[29:].min() < 15) == (8, True)
        assert 13 < observation[29:].argmin() < 22
        first = trace(env, 400)
        assert min(first[150][0][29:]) == 1  # they have driven off
        assert any(min(seen[29:32] + seen[62:]) < 1 for seen, *_ in first[200:])  # and come up from behind
        assert first == trace(env, 400)


def test_the_view_shows_the_road_where_the_sensors_say():
    options = {"start": "anywhere", "opening_frames": 0, "frame_skip": 3}
    with rlathlon.make("torcs/g-track-2", observation="pixels", **options) as env:
        for seed in range(12):
            view, sensors = env.reset(seed=seed)[0][..., :3].astype(int), env.unwrapped.reading.sensors
            is_road = abs(view[..., 0] - view[..., 1]) + abs(view[..., 1] - view[..., 2]) < 10
            balance = is_road[:, 32:].sum() - is_road[:, :32].sum()
            assert abs(sensors[20]) < 0.4 or np.sign(balance) == np.sign(sensors[20])
            assert (is_road[-1].all(), is_road[0].any()) == (True, False)
        *_, (views, *_) = itertools.islice(drive(env, policy=lambda _: np.array([0, 0.5, 0])), 60)
        np.testing.assert_array_equal(views[..., 6:], env.unwrapped.back_end.view())
        assert len({views[..., first : first + 3].tobytes() for first in (0, 3, 6)}) == 3


@pytest.mark.parametrize(("victim", "fault"), list(itertools.product((0, 1), (signal.SIGKILL, signal.SIGSTOP))))
def test_a_crash_or_a_stall_changes_nothing(victim, fault, caplog):
    def meddle(step):
        if step in (100, 199):
            started.extend(both := processes(env))
            both[victim].send_signal(fault)

    started = []
    with rlathlon.make("torcs/g-track-1", timeout=2) as env:
        unbroken = trace(env, 200)
        assert trace(env, 200, meddle=meddle) == unbroken == trace(env, 200)
        started += processes(env)
    assert "Relaunching it" in caplog.text
    wait_for(lambda: not any(map(is_alive, started)), 10)


def test_an_episode_that_always_crashes_is_cut_short_and_counted(monkeypatch):
    step = Connection.step

    def crashing(self, command):
        if command.brake:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        return step(self, command)

    monkeypatch.setattr(Connection, "step", crashing)
    with rlathlon.make("torcs/g-track-1") as env:
        env.reset(seed=0)
        _, reward, terminated, truncated, info = env.step(np.array([0, 0, 1]))
        assert (reward, terminated, truncated, info["simulator_failures"]) == (0, False, True, 1)
        assert env.reset()[1]["simulator_failures"] == 0


def test_periodic_relaunch():
    with rlathlon.make("torcs/g-track-1", relaunch_every=2) as env:
        ids = [(env.reset(), processes(env)[0])[1] for _ in range(5)]
    assert [ids.index(each) for each in ids] == [0, 0, 2, 2, 4]
    assert not any(map(is_alive, ids))


def test_a_killed_owner_leaves_nothing_behind(tmp_path):
    def system_files():
        folders = (installation.programs, installation.data, Path("/var/games"))
        return {path: path.stat().st_mtime_ns for folder in folders for path in folder.rglob("*") if path.exists()}

    installation, home, temporary = Installation.expected(), tmp_path / "home", tmp_path / "a b'c"
    before, code = (
        system_files(),
        "import rlathlon; e = rlathlon.make('torcs/g-track-1', opponents=2); e.reset(); print(); input()",
    )
    home.mkdir(), temporary.mkdir()
    environment = os.environ | {"HOME": str(home), "TMPDIR": str(temporary), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    with subprocess.Popen([sys.executable, "-uc", code], env=environment, stdin=-1, stdout=-1) as owner:
        owner.stdout.readline()
        started = psutil.Process(owner.pid).children(recursive=True)
        assert [each.name() for each in started] == ["torcs-bin"] * 2
        started[1].suspend()
        owner.kill()
    wait_for(lambda: not any(map(is_alive, started)), 10)
    assert (list(home.iterdir()), list(temporary.iterdir()), system_files()) == ([], [], before)
    assert [path.suffix for path in (tmp_path / "cache/rlathlon/torcs").iterdir()] == [".so"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("TRACK_LENGTH = 56", "TRACK_LENGTH = 60", "but Debian's has 301 segments, 2057.6 m long"),
        ("SEGMENT_NEXT = 232", "SEGMENT_NEXT = 24", "TORCS ended unexpectedly"),
        ("CAR_STEER_LOCK = 200", "CAR_STEER_LOCK = 196", "the steer lock reads"),
        ("CAR_YAW = 348", "CAR_YAW = 344", "the track width by the range finders reads"),
        ("<math.h>", "<nothing.h>", "does not compile"),
    ],
)
def test_wrong_offsets_are_refused(old, new, words, tmp_path, monkeypatch):
    (source := tmp_path / "robot.c").write_text(robot._SOURCE.read_text().replace(old, new))
    monkeypatch.setattr(robot, "_SOURCE", source)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(rlathlon.InputError, match=words):
        robot.robot_library(Installation.expected())
    assert list((tmp_path / "rlathlon/torcs").iterdir()) == []


def test_an_unpacked_package_with_a_track_of_the_users(tmp_path, monkeypatch):
    system = Installation.expected()
    monkeypatch.setenv(ROOT_VARIABLE, str(tmp_path / "my root"))
    unpacked = Installation.expected()
    shutil.copytree(system.programs, unpacked.programs)
    (own := unpacked.data / "tracks/road/mine").mkdir(parents=True)
    for part in {each.name for each in system.data.iterdir()} - {"tracks"}:
        (unpacked.data / part).symlink_to(system.data / part)
    (own.parent / "g-track-1").symlink_to(system.track_file("g-track-1").parent)
    (own / "mine.xml").write_bytes(system.track_file("aalborg").read_bytes())
    first = command("describe", "torcs/mine", "--json").stdout
    command("train", "ppo", "torcs/mine", "--steps", "64", "--set", "evaluation.final_episodes=1", "--dry-run")
    (own / "mine.xml").write_bytes(system.track_file("eroad").read_bytes())
    assert command("describe", "torcs/mine", "--json").stdout != first


class RealCar:
    """The stand-in server's car, in the real physics."""

    def __init__(self):
        installation = Installation.expected()
        self.connection = Connection(installation, robot.robot_library(installation), "g-track-1", 0, 30)

    def start(self, angles):
        self.raced, self.report = 0.0, self.connection.start(Grid(25.0), angles)
        return self._sensors(self.report)

    def step(self, action):
        return self._sensors(
            self.connection.step(Command(*(action[key] for key in ("steer", "accel", "brake", "gear"))))
        )

    def _sensors(self, report):
        self.raced += math.remainder(report.from_line - self.report.from_line, self.connection.track.length)
        self.report, values = report, iter(report.sensors)
        groups = {name: list(itertools.islice(values, size)) for name, size, _ in GROUPS}
        groups |= {"curLapTime": report.time, "lastLapTime": 0, "damage": report.damage, "racePos": report.rank}
        return groups | {"distRaced": self.raced, "distFromStart": report.from_line, "opponents": [200] * 36}


def test_both_back_ends_give_the_same_lap():
    with rlathlon.make("torcs/g-track-1", opening_frames=0, laps=1) as env:
        stock, first = list(drive(env)), env.reset(seed=0)
    actions = iter([simple_controller(step[0]) for step in (first, *stock)])
    with serving(car := RealCar()) as server:  # noqa: SIM117
        with rlathlon.make("torcs/g-track-1", opening_frames=0, laps=1, address=server.address) as env:
            served = list(drive(env, policy=lambda _: next(actions)))
    car.connection.close()
    np.testing.assert_allclose([step[0] for step in served], [step[0] for step in stock], atol=1e-5)
    assert served[-1][4] == pytest.approx(stock[-1][4], rel=1e-5)


@pytest.mark.parametrize("observation", ["sensors", "pixels"])
@pytest.mark.parametrize("pedals", [True, False])
def test_a_killed_run_resumes_exactly(observation, pedals, tmp_path):
    options = {"observation": observation, "pedals": pedals, "start": "anywhere", "max_episode_steps": 50}
    task = {"id": "torcs/g-track-1", "options": options, "grid": {"task": ["torcs/aalborg"]}}
    algorithm = {"id": "ddpg", "params": {"learning_starts": 60, "batch_size": 8, "buffer_size": 1000, "n_envs": 1}}
    keys = {"steps": 160, "checkpoint": {"every": 40}, "evaluation": {"every": 80, "episodes": 1, "final_episodes": 2}}
    spec, unbroken, broken = one_spec(algorithm, task, **keys), Store(tmp_path / "a"), Store(tmp_path / "b")
    assert spec.setup.params["noise_type"] == "ornstein-uhlenbeck"
    assert advance_here(spec, unbroken)[-1].kind == "done"
    kill_at(130, spec, broken)
    assert "resumed at step 120" in advance_here(spec, broken)[0].message
    assert_same_run(unbroken.run(spec.id), broken.run(spec.id), spec)


def test_training_draws_its_tracks_and_scoring_keeps_the_tasks_own():
    options = {"training_tracks": ["torcs/g-track-3", "g-track-1"], "start": "anywhere"}
    task, lengths = find_task("torcs/aalborg", options), []
    assert task.identity() == find_task(task.id, options | {"training_tracks": ["g-track-1", "g-track-3"]}).identity()
    with task.make_training() as env, task.make_training() as other, task.make() as scored:
        for seed in range(8):
            env.reset(seed=seed)
            lengths.append(round(env.unwrapped.back_end.lap_length))
        scored.reset(seed=0)
        assert (set(lengths), round(scored.unwrapped.back_end.lap_length)) == ({2058, 2843}, 2588)
        env.reset()
        env.step(np.float32([0, 1, 0]))
        assert other.restore(env.state())
        np.testing.assert_equal(other.step(np.float32([0, 1, 0]))[0], env.step(np.float32([0, 1, 0]))[0])
