"""One connection to a MalmoEnv server, with the messages of Malmo's own client."""

import json
import math
import socket
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from rlathlon.envs_custom.malmo.mission.document import MOST_BYTES
from rlathlon.envs_custom.malmo.protocol.wire import HELLO, INTEGER, OUTCOME, ProtocolError, Wire
from rlathlon.envs_custom.seats import Address

_PAUSE_SECONDS, _BUSY_SECONDS = 0.1, 1.0
_START_TIMEOUTS = 3  # building a world takes far longer than a step


class StepReply(NamedTuple):
    reward: float
    is_done: bool
    info: dict[str, Any]


class Connection:
    """Each method raises OSError. `frame` is the latest that was not empty."""

    def __init__(self, address: Address, timeout: float, frame_bytes: int) -> None:
        self._address, self._timeout, self._frame_bytes = address, timeout, frame_bytes
        self._wire, self._token, self._is_running = self._connect(timeout), "", False
        self.frame = b""

    def start(self, mission_init: bytes, token: str) -> None:
        for _ in self.attempts("end the last mission", _PAUSE_SECONDS) if self._is_running else ():
            self._wire.send(b"<Quit/>")
            if self._says_yes():
                break
        self._token, self._is_running, self.frame = token, False, b""
        for _ in self.attempts("accept the mission", _BUSY_SECONDS, _START_TIMEOUTS):
            self._wire.send(mission_init, f"{token}:1".encode())
            self._is_running = self._says_yes()
            self._receive_turn_key()
            if self._is_running:
                break
        for _ in self.attempts("show a first frame", _PAUSE_SECONDS, _START_TIMEOUTS):
            self._wire.send(b"<Peek/>")
            self._receive_frame()
            if self._wire.receive_exactly(1) != b"\0":
                raise ProtocolError("the mission ended before its first step; see the server's log")
            if self.frame:
                break

    def step(self, action: str) -> StepReply:
        """A server that has no new frame does not take the command, so it is sent again."""
        total, attempts = 0.0, self.attempts("take a command", _PAUSE_SECONDS)
        while True:
            next(attempts)
            self._wire.send(f"<Step0>{action}</Step0 >".encode(), b"")
            self._receive_frame()
            reward, is_done, is_taken = OUTCOME.unpack(self._wire.receive_exactly(OUTCOME.size))
            info = _read_info(self._wire.receive(MOST_BYTES))
            self._receive_turn_key()
            if not math.isfinite(total := total + reward):
                raise ProtocolError(f"it sent a reward of {reward}")
            if is_done or is_taken:
                self._is_running = not is_done
                return StepReply(total, is_done, info)

    def attempts(self, goal: str, pause: float, timeouts: int = 1) -> Iterator[None]:
        """It ends only by raising TimeoutError."""
        deadline = time.monotonic() + timeouts * self._timeout
        while time.monotonic() < deadline:
            yield
            time.sleep(pause)
        raise TimeoutError(f"it did not {goal} in {timeouts * self._timeout:g} s")

    def forget_token(self) -> None:
        with closing(self._connect(min(self._timeout, 1.0))) as wire:
            wire.send(f"<Close>{self._token}</Close>".encode())
            wire.receive_exactly(INTEGER.size)

    def close(self) -> None:
        """The server then ends the mission by itself."""
        self._wire.close()

    def _connect(self, timeout: float) -> Wire:
        wire = Wire(socket.create_connection(self._address, timeout), timeout)
        wire.send(HELLO)
        return wire

    def _says_yes(self) -> bool:
        [answer] = INTEGER.unpack(self._wire.receive_exactly(INTEGER.size))
        if answer > 1:
            raise ProtocolError(f"it sent {answer} in place of 0 or 1")
        return bool(answer)

    def _receive_frame(self) -> None:
        if len(frame := self._wire.receive(self._frame_bytes)) not in (0, self._frame_bytes):
            raise ProtocolError(f"it sent a frame of {len(frame):,} bytes in place of {self._frame_bytes:,}")
        self.frame = frame or self.frame

    def _receive_turn_key(self) -> None:
        if self._wire.receive(1000):
            raise ProtocolError("it sent a turn key, and missions with turns are not supported")


def _read_info(message: bytes) -> dict[str, Any]:
    try:
        info = json.loads(message or b"{}")
    except (ValueError, RecursionError):
        info = None
    if not isinstance(info, dict):
        raise ProtocolError(f"it sent {message[:20]!r} in place of an observation")
    return info
