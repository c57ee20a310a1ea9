"""Offers the embedded world to MalmoEnv's clients. Each connection has a mission of its own."""

import json
import logging
import socketserver
import threading
from contextlib import suppress

import numpy as np

from rlathlon.common.errors import InputError
from rlathlon.common.files import as_text
from rlathlon.envs_custom.malmo.mission.commands import NOT_SIMULATED
from rlathlon.envs_custom.malmo.mission.document import MOST_BYTES, parse
from rlathlon.envs_custom.malmo.mission.reading import read_mission
from rlathlon.envs_custom.malmo.mission.senses import SMALL_VIDEO
from rlathlon.envs_custom.malmo.protocol import wire as protocol
from rlathlon.envs_custom.malmo.protocol.wire import ProtocolError, Wire
from rlathlon.envs_custom.malmo.world.back_end import Reply
from rlathlon.envs_custom.malmo.world.embedded import EmbeddedWorld

_log = logging.getLogger("rlathlon")

_YES, _TOKEN_BYTES = protocol.INTEGER.pack(1), 1000
_STEP_START, _STEP_END = len("<Step0>"), len("</Step0 >")


class MalmoServer(socketserver.ThreadingTCPServer):
    """On 127.0.0.1. Port 0 takes any free one. `seed` settles the mazes that missions leave to the clock."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int, *, seed: int | None = None, substitute_terrain: bool = False) -> None:
        super().__init__(("127.0.0.1", port), _Conversation)
        self.seed, self.substitute_terrain, self._told = seed, substitute_terrain, set[str]()

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.server_address[1]}"

    def tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            _log.warning("%s", text)


class _Conversation(socketserver.BaseRequestHandler):
    server: MalmoServer

    def handle(self) -> None:
        self._wire, self._generator = Wire(self.request, None), np.random.default_rng(self.server.seed)
        self._world: EmbeddedWorld | None = None
        self._mission_text = b""
        with suppress(OSError):
            try:
                if self._wire.receive(len(protocol.HELLO)) != protocol.HELLO:
                    raise ProtocolError(f"it does not speak MalmoEnv {protocol.VERSION}")
                while True:
                    self._wire.send(*self._answer(self._wire.receive(MOST_BYTES)))
            except (ProtocolError, InputError) as error:  # the protocol has no way to tell the client why
                _log.warning("A client was dropped: %s", error)

    def _answer(self, request: bytes) -> list[bytes]:
        if request.startswith(b"<MissionInit"):
            self._wire.receive(_TOKEN_BYTES)
            self._start(request)
            return [_YES, b""]
        if request[:_STEP_START] in (b"<Step0>", b"<Step1>", b"<Step2>", b"<Step3>"):
            return self._step(as_text(request[_STEP_START:-_STEP_END]), form=int(request[5:6]))
        if request.startswith(b"<Peek"):
            return [self._frame(), bytes([self._world is None or self._world.is_over])]
        if request.startswith(b"<Quit"):
            self._world = None
        elif request.startswith(b"<Status"):
            return [b"{}"]
        elif request.startswith(b"<Echo"):
            return [b"<Echo>" + request + b"</Echo>"]
        elif request.startswith(b"<Exit"):
            self._wire.send(_YES)
            threading.Thread(target=self.server.shutdown).start()
            return []
        elif request.startswith(b"<Find"):
            raise ProtocolError("it wants to join a mission, and only missions for one agent are supported")
        elif not request.startswith((b"<Close", b"<Init")):
            raise ProtocolError(f"{request[:20]!r} is no request")
        return [_YES]

    def _start(self, request: bytes) -> None:
        if request != self._mission_text:
            document = parse(as_text(request), "its mission")
            if document.attributes.get("PlatformVersion") != protocol.VERSION:
                raise document.problem(f"must be {protocol.VERSION}.", "PlatformVersion")
            self._mission, self._mission_text = read_mission(document), request
            substitutes = self.server.substitute_terrain
            self._ready = EmbeddedWorld(self._mission, substitute_terrain=substitutes, with_stats=False)
            if notice := self._mission.notice():
                self.server.tell_once(notice)
        self._world = self._ready
        self._world.start(int(self._generator.integers(2**48)))

    def _step(self, action: str, form: int) -> list[bytes]:
        has_turn_key, has_info, world = form < 2, form % 2 == 0, self._world
        if has_turn_key:
            self._wire.receive(_TOKEN_BYTES)
        reply, is_taken = Reply({}, 0.0, True, False), world is not None and not world.is_over
        if world is not None and action == protocol.LOOK:
            reply = world.step("", 0)
            reply.observation[protocol.LOCK_STEP] = True
        elif world is not None:
            for command in self._mission.commands.interpret(action):
                if command.verb in NOT_SIMULATED:
                    self.server.tell_once(f"'{command.verb}' counts as a command here, but changes nothing.")
            reply = world.step(action, 1)
        outcome = protocol.OUTCOME.pack(reply.reward, reply.is_terminated or reply.is_truncated, is_taken)
        info = json.dumps(reply.observation, separators=(",", ":")).encode()
        return [self._frame(), outcome, *([info] if has_info else []), *([b""] if has_turn_key else [])]

    def _frame(self) -> bytes:
        """With its bottom row first, as OpenGL reads it."""
        if self._world is None:
            return b""
        return self._world.frame(self._mission.senses.video or SMALL_VIDEO)[::-1].tobytes()
