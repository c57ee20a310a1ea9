"""MalmoEnv on 127.0.0.1: Malmo's own client against our server, and our client against good, slow and bad servers."""

import importlib
import json
import socket
import subprocess
import sys
import threading
from collections import deque
from xml.etree import ElementTree

import gymnasium
import numpy as np
import pytest

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.envs_custom.malmo.protocol import client
from rlathlon.envs_custom.malmo.protocol.server import _Conversation
from rlathlon.envs_custom.malmo.protocol.wire import HELLO, INTEGER, LOOK, OUTCOME, Wire
from rlathlon.execution.executor import Executor
from tests.helpers import QUICK_PPO, RLATHLON, advance_here, one_spec
from tests.missions import CONTINUOUS, DISCRETE, VIDEO, cuboid, maze, mission, serving

GOAL = """<ObservationFromFullStats/><RewardForSendingCommand/><AgentQuitFromReachingCommandQuota total="6"/>
<RewardForTouchingBlockType><Block type="gold_block" reward="10"/></RewardForTouchingBlockType>
<AgentQuitFromTouchingBlockType><Block type="gold_block"/></AgentQuitFromTouchingBlockType>"""
XML = mission(DISCRETE + VIDEO + GOAL, cuboid("gold_block", (0, 3, 3)))


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(client, "_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(client, "_BUSY_SECONDS", 0.001)
    rlathlon.make("malmo/Maze", observation="pixels").reset()  # compiling takes longer than these tests' timeouts


@pytest.fixture
def malmoenv(monkeypatch):
    monkeypatch.setitem(sys.modules, "gym", gymnasium)
    monkeypatch.setitem(sys.modules, "gym.spaces", gymnasium.spaces)
    module = importlib.import_module("malmoenv")
    monkeypatch.setattr(module.comms, "retry_count", 1)
    return module


def theirs(malmoenv, address, xml=XML, **settings):
    env, (host, port) = malmoenv.make(), address.split(":")
    env.init(xml, int(port), server=host, **settings)
    return env


def episodes(task, actions, count=2, **options):
    with rlathlon.make(task, **options) as env:
        steps = []
        for seed in range(count):
            steps.append((env.reset(seed=seed)[0].tolist(),))
            for action in actions:
                observation, *rest, _ = env.step(action)
                steps.append((observation.tolist(), *rest))
                if any(rest[1:]):
                    break
        return steps


@pytest.mark.parametrize("form", range(4))
def test_malmos_client_plays_whole_episodes(form, malmoenv):
    with serving() as server:
        env = theirs(malmoenv, server.address, step_options=form, reshape=True)
        forwards = env.action_space.actions.index("move 1")
        env.reset()
        env.step(forwards)  # this episode is broken off
        for _ in range(2):
            env.reset()
            np.testing.assert_array_equal(
                env.render(), rlathlon.make("malmo/Mission", mission=XML, observation="pixels").reset()[0]
            )
            steps = [env.step(forwards) for _ in range(3)]
            assert [step[1:3] for step in steps] == [(-1, False), (-1, False), (9, True)]
            assert (steps[1][3] and json.loads(steps[1][3])["ZPos"]) == (None if form % 2 else 2.5)
        assert (env.status(head=True), env.reinit()) == ("{}", True)
        env.close()


def test_the_command_serves_until_it_is_told_to_exit(malmoenv):
    with subprocess.Popen([*RLATHLON, "serve", "malmo", "--port", "0"], stdout=-1, stderr=-1, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            with pytest.raises(TypeError):  # that is how it takes a closed connection
                theirs(malmoenv, address, mission(DISCRETE + VIDEO + "<RewardForCatchingMob/>")).reset()
            (env := theirs(malmoenv, address)).reset()
            assert env.step(env.action_space.actions.index("attack 1"))[1] == -1
            assert (env.exit(), process.wait(30), address.startswith("127.0.0.1:")) == (True, 0, True)
        finally:
            process.kill()
        log = process.stderr.read()
    assert ("does not support RewardForCatchingMob" in log, "changes nothing" in log, "Traceback" in log) == (
        True,
        True,
        False,
    )


def test_our_client_sends_what_malmos_does(malmoenv, monkeypatch):
    heard, receive = [], Wire.receive

    def listening(wire, most_bytes):
        message = receive(wire, most_bytes)
        heard.extend([message] * (threading.current_thread() is not threading.main_thread()))
        return message

    def conversation(env, action):
        env.reset(), env.step(action), env.reset(), env.step(action), env.close()
        said, heard[:] = list(heard), []
        return [
            ElementTree.canonicalize(each, strip_text=True) if each.startswith(b"<MissionInit") else each
            for each in said
        ]

    monkeypatch.setattr(Wire, "receive", listening)
    with serving() as server:
        ours = rlathlon.make("malmo/Mission", mission=XML, address=server.address, commands=["move 1"])
        said = conversation(ours, 0)
        env = theirs(malmoenv, server.address, exp_uid=ours.unwrapped.back_end._experiment)
        expected = conversation(env, env.action_space.actions.index("move 1"))
    for _ in range(2):  # a reset has no JSON in MalmoEnv, so ours asks for it
        at = said.index(f"<Step0>{LOOK}</Step0 >".encode())
        del said[at : at + 2]
    assert (said, len(said)) == (expected, 14)


@pytest.mark.parametrize(
    ("task", "actions", "options"),
    [
        ("malmo/CliffWalking", [0, *[1] * 11, 2], {}),
        ("malmo/HillDescent", [1, 2] * 50, {}),
        ("malmo/Mission", [0] * 9, {"mission": XML}),
        ("malmo/Mission", [2] * 9, {"mission": XML, "observation": "pixels"}),
        (
            "malmo/Mission",
            [0, 3, 3, 4, 2, 0],
            {
                "mission": mission(CONTINUOUS, server=maze() + '<ServerQuitFromTimeUp timeLimitMs="700"/>'),
                "frame_skip": 3,
            },
        ),
    ],
)
def test_a_server_gives_the_episodes_of_the_embedded_world(task, actions, options):
    with serving() as server:
        played = episodes(task, actions, address=server.address, **options)
    assert played == episodes(task, actions, **options)
    assert any(played[-1][2:])


class Lagging(_Conversation):
    """As the source of Malmo's server has it. It is busy at first, now and then has no frame and takes no command,
    answers before it runs a command, has stats that are two ticks old, and none once the mission is over."""

    calls = 0

    def _answer(self, request):
        self.calls += 1
        if request.startswith(b"<MissionInit") and self.calls % 2:
            self._wire.receive(100)
            return [INTEGER.pack(0), b""]
        if request.startswith(b"<Quit") and self._world is not None:
            self._world = None
            return [INTEGER.pack(0)]
        if request.startswith(b"<Peek"):
            self.infos, self.owed = deque([{}, {"Life": 20}, self._world.step("", 0).observation]), 0.0
        return [b"", b"\0"] if request.startswith(b"<Peek") and self.calls % 2 else super()._answer(request)

    def _step(self, action, form):
        self._wire.receive(0)
        if self._world.is_over or self.calls % 5 == 0:
            return [b"", OUTCOME.pack(self.owed * self._world.is_over, self._world.is_over, False), b"", b""]
        info, reward = self.infos.popleft(), self.owed
        seen, self.owed, *_ = self._world.step(action, 1)
        self.infos.append(seen)
        return [self._frame(), OUTCOME.pack(reward, False, True), json.dumps(info).encode(), b""]


@pytest.mark.parametrize("actions", [[1, 3, 2, 2, 2], [0] * 9, [2]])
def test_replies_that_lag_are_waited_for(actions):
    expected = episodes("malmo/Mission", actions, mission=XML)
    with serving(Lagging) as server:
        played = episodes("malmo/Mission", actions, mission=XML, address=server.address)
        hasty = episodes("malmo/Mission", actions, mission=XML, address=server.address, lag=0)

    def without_last_observations(steps):
        return [step[1:] if any(step[2:]) else step for step in steps]

    assert without_last_observations(played) == without_last_observations(expected) != without_last_observations(hasty)


def failing(fault, steps):
    """Each step whose number is in `steps` goes wrong. They are counted over all connections."""
    count = [0]

    class Failing(_Conversation):
        def _step(self, action, form):
            replies = super()._step(action, form)
            count[0] += 1
            return fault(self, replies) if count[0] in steps else replies

    return Failing


def dies(conversation, replies):
    raise ConnectionError


def stalls(conversation, replies):
    conversation.request.sendall(b"\0\0")
    return []


def babbles(conversation, replies):
    conversation.request.sendall(b"HTTP/1.1 400 Bad Request")
    return []


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (dies, "closed the connection"),
        (stalls, "nothing whole for 0.5 s"),
        (babbles, "announced 1,213,486,160 bytes"),
        (lambda _, replies: [b"short", *replies[1:]], "a frame of 5 bytes"),
        (lambda _, replies: [replies[0], OUTCOME.pack(np.nan, 0, 1), *replies[2:]], "a reward of nan"),
        (lambda _, replies: [*replies[:2], b"[1", b""], "in place of an observation"),
        (lambda _, replies: [*replies[:2], b'{"XPos": "far"}', b""], "did not send a whole observation"),
        (lambda _, replies: [b"", OUTCOME.pack(0, 0, 0), b"", b""], "did not take a command"),
    ],
)
def test_a_scored_episode_that_breaks_off_is_an_error(fault, message):
    xml = mission(DISCRETE + VIDEO)
    with serving(failing(fault, range(3, 10**6))) as server:
        env = rlathlon.make("malmo/Mission", mission=xml, address=server.address, timeout=0.5)
        env.reset(), env.step(0)
        with env, pytest.raises(rlathlon.ServerError) as caught:
            env.step(0)
    assert (message in str(caught.value), server.address in str(caught.value)) == (True, True), caught.value


def test_training_starts_the_mission_again_but_not_for_ever(caplog):
    with serving(failing(dies, [3, 4, *range(8, 99)])) as server:
        env = find_task("malmo/Mission", {"mission": XML, "address": server.address, "retries": 1}).make_training()
        env.reset()
        assert [env.step(0)[1:4] for _ in range(2)] == [(-1, False, False), (0, False, True)]
        assert (env.reset()[1]["ZPos"], env.step(0)[4]["ZPos"], caplog.text.count("started again")) == (0.5, -0.5, 2)
        with pytest.raises(rlathlon.ServerError, match="repeat the command"):
            env.step(0), env.step(0)
        env.close()


def test_a_run_fails_with_its_server_and_resumes_on_another(store):
    def spec_on(server):
        task = {"id": "malmo/Mission", "options": {"mission": XML, "address": server.address, "retries": 0}}
        return one_spec(QUICK_PPO, task, steps=256, checkpoint={"every": 64}, evaluation={"every": 128, "episodes": 2})

    with serving(failing(dies, range(250, 10**6))) as server:
        last = advance_here(spec := spec_on(server), store)[-1]
    assert (last.kind, f"server at {server.address} failed (it closed" in last.message) == ("failed", True)
    assert "Connection refused" in advance_here(spec, store)[-1].message
    with serving() as server:
        events = advance_here(moved := spec_on(server), store)
    assert (moved.id, events[-1].kind) == (spec.id, "done")
    assert "resumed at step 128, not exactly" in events[0].message


def test_each_environment_has_a_server_to_itself(store):
    with serving() as first, serving() as second:
        options = {"mission": XML, "address": [first.address, second.address]}
        venv = rlathlon.make_vec("malmo/Mission", 2, **options)
        venv.reset()
        assert [str(env.unwrapped.back_end._seat.address) for env in venv.envs] == options["address"]
        with pytest.raises(rlathlon.ServerError, match="add a server"):
            rlathlon.make_vec("malmo/Mission", **options).reset()
        code = f"import rlathlon; rlathlon.make('malmo/Maze', address={first.address!r}, timeout=0.1).reset()"
        assert (
            "other environments are using" in subprocess.run([sys.executable, "-c", code], stderr=-1, text=True).stderr
        )
        episodes("malmo/Mission", [0], **options)  # an evaluation, which takes the first one's server for a while
        assert [info.get("TimeLimit.truncated", False) for info in venv.step(np.array([0, 0]))[3]] == [True, False]
        venv.close()

    task = {"id": "malmo/Mission", "options": options}
    with pytest.raises(rlathlon.InputError, match="n_envs: needs 3 servers"):
        one_spec({"id": "ppo", "params": {"n_envs": 3}}, task)
    single, double = (one_spec({"id": "ppo", "params": {"n_envs": count}}, task) for count in (1, 2))
    with Executor(store.create(), cores=8) as executor:
        executor._under_way = lambda: [type("Job", (), {"spec": single})]
        assert [executor._lacks_servers(spec) for spec in (single, double, one_spec())] == [False, True, False]
        del executor._under_way


@pytest.mark.parametrize(
    "messages",
    [
        [b"<MalmoEnv0.36.0/>"],
        [HELLO, b"<Dance/>"],
        [HELLO, b"<Find>a:1:1</Find>"],
        [HELLO, b"<MissionInit", b"a:0:1:1"],
    ],
)
def test_the_server_drops_a_client_that_it_cannot_serve_and_goes_on(messages, caplog):
    with serving() as server:
        for sent, reply in ((messages, b""), ([HELLO, b"<Status/>"], b"\0\0\0\2{}")):
            with socket.create_connection(server.server_address, 10) as connection:
                Wire(connection, 10).send(*sent)
                assert connection.recv(100) == reply
    assert "A client was dropped" in caplog.text
