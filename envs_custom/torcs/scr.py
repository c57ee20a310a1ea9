"""A client of the Simulated Car Racing (SCR) server, which a patched TORCS has. It speaks text over UDP."""

import logging
import math
import re
import socket
import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rlathlon.common.errors import ServerError
from rlathlon.envs_custom.seats import Address, Seat, find_seat
from rlathlon.envs_custom.torcs.known_tracks import KNOWN_TRACKS
from rlathlon.envs_custom.torcs.sensors import GROUPS, RANGES, SECTORS, Command, Reading

_log = logging.getLogger("rlathlon")
_GROUP = re.compile(rb"\((\w+) ([^()]*)\)")
_IDENTIFIED, _ENDINGS, _RESTART = b"***identified***", (b"***restart***", b"***shutdown***"), b"(meta 1)"
_SIZES = {name: size for name, size, _ in GROUPS} | {"opponents": SECTORS}
_SIZES |= dict.fromkeys(("curLapTime", "lastLapTime", "distRaced", "distFromStart", "damage", "racePos"), 1)
_IMAGE, _LARGEST_DATAGRAM = (64, 64, 3), 2**16
_KNOCK_SECONDS, _KNOCKS_PER_RESTART, _BROKEN_EPISODES = 0.1, 20, 3
_COASTING = Command(0.0, 0.0, 0.0, 1)


class ScrTorcs:
    """A `BackEnd`. An episode that breaks off is truncated if `is_training`. Otherwise that would be a wrong score."""

    def __init__(self, track: str, angles: Sequence[float], addresses: Sequence[Address], timeout: float) -> None:
        self._track_name, self._angles, self._addresses, self._timeout = track, angles, addresses, timeout
        self.is_training, self.failures, self._broken_episodes, self.lap_length = False, 0, 0, math.inf
        self._seat: Seat | None = None
        self._socket: socket.socket | None = None

    def start(self, generator: np.random.Generator) -> Reading:
        self.lose_seat()
        self._seat = (self._seat or find_seat(self._addresses, self, self._timeout)).take(self)
        self._address, self._earlier_laps = self._seat.address, 0.0
        self._broken_episodes, self.failures = self._broken_episodes * self.failures, 0
        deadline = time.monotonic() + self._timeout
        while time.monotonic() < deadline:
            with suppress(ConnectionError):  # between two races its port is closed
                link = self._identify(deadline)
                message = self._receive(link)
                while not message.startswith(_ENDINGS) and (state := self._parse(message))["curLapTime"][0] < 0:
                    message = self._exchange(link, _COASTING)
                if not message.startswith(_ENDINGS):
                    self._state, self._message = state, message
                    return self._read(message)
            time.sleep(_KNOCK_SECONDS)
        raise self._error(f"began no race in {self._timeout:g} seconds. Start one, with scr_server as a driver")

    def step(self, command: Command) -> Reading | None:
        if self._socket is None:
            if self.is_training:
                return None
            raise self._error("was taken from this episode. Reset the environment")
        try:
            message = self._exchange(self._socket, command)
            if not message.startswith(_ENDINGS):
                return self._read(message)
        except ConnectionError:
            problem = self._error("has gone. Start it again, and repeat the command")
        except _SilenceError as silence:
            problem = silence
        else:  # its race is over, as with a time limit
            self._hang_up()
            return None
        self._hang_up()
        self._broken_episodes, self.failures = self._broken_episodes + 1, 1
        if not self.is_training or self._broken_episodes > _BROKEN_EPISODES:
            raise problem
        _log.warning("%s The episode is cut short.", problem)
        return None

    def opponent_ranges(self) -> Sequence[float]:
        return self._state["opponents"]

    def view(self) -> np.ndarray:
        pixels = dict(_GROUP.findall(self._message)).get(b"img", b"").split()
        if len(pixels) != math.prod(_IMAGE):
            raise self._error("sends no 64x64 image. Start it with its camera on, or use `observation: sensors`")
        try:
            return np.array(pixels, np.float32).astype(np.uint8).reshape(_IMAGE)[::-1]  # OpenGL starts at the bottom
        except ValueError:
            raise self._error("sent an image that is not numbers. Check `address`") from None

    def picture(self) -> np.ndarray:
        from rlathlon.envs_custom.torcs.camera import enlarged, range_picture

        if b"(img " in self._message:
            return enlarged(self.view())
        return range_picture(self._angles, self._sensors()[RANGES])

    def lose_seat(self) -> None:
        if self._socket is not None:
            with suppress(OSError):
                self._socket.send(_RESTART)
        self._hang_up()

    def close(self) -> None:
        self.lose_seat()
        if self._seat is not None:
            self._seat.leave(self)
        self._seat = None

    def _hang_up(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = None

    def _identify(self, deadline: float) -> socket.socket:
        """Each race gets a new socket, so nothing that was sent in the last one can arrive in it."""
        self._hang_up()
        try:
            family, kind, _, _, where = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
            self._socket = link = socket.socket(family, kind)
            link.connect(where)
        except OSError as error:
            raise self._error(f"cannot be reached ({error.strerror}). Check `address`") from None
        link.settimeout(_KNOCK_SECONDS)
        greeting, knocks = f"SCR(init {' '.join(f'{angle:g}' for angle in self._angles)})".encode(), 0
        while time.monotonic() < deadline:
            link.send(greeting)
            with suppress(TimeoutError):
                if link.recv(_LARGEST_DATAGRAM).startswith(_IDENTIFIED):
                    return link
            if (knocks := knocks + 1) % _KNOCKS_PER_RESTART == 0:
                link.send(_RESTART)  # it may still be racing for a client that was killed
        raise ConnectionError

    def _exchange(self, link: socket.socket, command: Command) -> bytes:
        """The server does not wait for long. Whatever it sent before our answer is out of date."""
        if (missed := _newest(link, b"")).startswith(_ENDINGS):
            return missed
        steer, throttle, brake, gear = command
        text = f"(accel {throttle:.3f})(brake {brake:.3f})(clutch 0)(gear {gear})(steer {steer:.3f})(focus 360)(meta 0)"
        link.send(text.encode())
        return self._receive(link)

    def _receive(self, link: socket.socket) -> bytes:
        link.settimeout(self._timeout)
        try:
            return _newest(link, link.recv(_LARGEST_DATAGRAM))
        except TimeoutError:
            raise _SilenceError(*self._error(f"was silent for {self._timeout:g} seconds. Check it").args) from None

    def _parse(self, message: bytes) -> dict[str, list[float]]:
        groups, state = dict(_GROUP.findall(message)), {}
        for name, size in _SIZES.items():
            with suppress(ValueError):
                state[name] = [float(value) for value in groups.get(name.encode(), b"").split()]
            if len(state.get(name, ())) != size or not math.isfinite(sum(state[name])):
                raise self._error(f"sent {message[:40]!r}, with no sound '{name}'. Check `address`")
        return state

    def _sensors(self) -> list[float]:
        return [value for name, _, _ in GROUPS for value in self._state[name]]

    def _read(self, message: bytes) -> Reading:
        before, state = {name: values[0] for name, values in self._state.items()}, self._parse(message)
        self._state, self._message, now = state, message, {name: values[0] for name, values in state.items()}
        if now["curLapTime"] < before["curLapTime"]:
            self._earlier_laps += max(now["lastLapTime"], before["curLapTime"])
        # distRaced goes on over the line, where distFromStart begins again. They differ by the track's length.
        jump = abs(now["distRaced"] - before["distRaced"] - now["distFromStart"] + before["distFromStart"])
        if jump > 100 and math.isinf(self.lap_length):
            known = KNOWN_TRACKS[self._track_name][1] if self._track_name in KNOWN_TRACKS else jump
            if not math.isclose(jump, known, rel_tol=0.002):
                tracks = f"races a track of {jump:.0f} m, but {self._track_name} has {known:.0f} m"
                raise self._error(f"{tracks}. Choose the same track in TORCS and in the task's name")
            self.lap_length = jump
        clock = self._earlier_laps + now["curLapTime"]
        return Reading(self._sensors(), clock, now["distRaced"], now["damage"], now["racePos"])

    def _error(self, problem: str) -> ServerError:
        return ServerError(f"the SCR server at {self._address} {problem}.")


class _SilenceError(ServerError):
    pass


def _newest(link: socket.socket, message: bytes) -> bytes:
    link.setblocking(False)
    with suppress(BlockingIOError):
        while not message.startswith(_ENDINGS):
            message = link.recv(_LARGEST_DATAGRAM)
    return message
