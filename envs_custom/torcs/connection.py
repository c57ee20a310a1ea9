"""One TORCS process of ours, and the messages of its robot. robot.c is the other end."""

import math
import os
import signal
import socket
import struct
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from rlathlon.common.errors import ServerError
from rlathlon.envs_custom.torcs.installation import Installation
from rlathlon.envs_custom.torcs.known_tracks import KNOWN_TRACKS
from rlathlon.envs_custom.torcs.race_folder import prepare_race
from rlathlon.envs_custom.torcs.same_core import ANY_CORE, StayingHere
from rlathlon.envs_custom.torcs.sensors import Command
from rlathlon.envs_custom.torcs.track import Track

_COMMAND = struct.Struct("5d")
_END_EPISODE = _COMMAND.pack(0, 0, 0, -2, ANY_CORE)
_SEGMENT_VALUES, _MOST_SEGMENTS, _SECONDS_TO_LEAVE = 16, 100_000, 1.0


class PhysicsError(ServerError):
    """TORCS still answers, and can start another episode."""


class Grid(NamedTuple):
    behind_line: float  # metres, of the first car
    rows: int = 1  # the cars stand at this many even places across the track
    pole_is_left: bool = True


class Report(NamedTuple):
    sensors: Sequence[float]
    time: float
    from_line: float
    damage: float
    rank: float
    steer_lock: float
    cars: Sequence[float]  # x, y, z and yaw of each, ours first


class Connection:
    """Raises ServerError when TORCS crashes or stalls. After that it can only be closed."""

    def __init__(self, installation: Installation, robot: Path, track: str, opponents: int, timeout: float) -> None:
        self._report, self._timeout, self._is_racing = struct.Struct(f"{38 + 4 * opponents}d"), timeout, False
        # TORCS has read all its files when the robot first speaks. So not even a kill leaves the folder behind.
        with tempfile.TemporaryDirectory(prefix="rlathlon-torcs-") as folder:
            self._launch(installation, folder, prepare_race(Path(folder), installation, robot, track, opponents))
            try:
                self.track = self._read_track(track)
            except BaseException:
                self.close()
                raise

    def start(self, grid: Grid, angles: Sequence[float]) -> Report:
        message = struct.pack("22d", *grid, *map(math.radians, angles))
        message, self._is_racing = _END_EPISODE * self._is_racing + message, True
        return self._ask(message)

    def step(self, command: Command) -> Report:
        with StayingHere() as core:
            return self._ask(_COMMAND.pack(*command, core))

    def close(self) -> None:
        self._end()

    def _launch(self, installation: Installation, folder: str, command: list[str]) -> None:
        self._socket, theirs = socket.socketpair()
        # The kernel's own timeout costs nothing. Python's would add a system call to each message.
        wait = struct.pack("ll", *divmod(math.ceil(self._timeout * 1e6), 10**6))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, wait)
        self._socket.setblocking(True)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        libraries = [installation.programs / "lib", installation.programs.parent]
        environment = {"HOME": folder, "LC_ALL": "C", "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}
        with theirs:
            self.process = subprocess.Popen(
                command,
                cwd=installation.data,
                env=environment | {"RLATHLON_SOCKET": str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                start_new_session=True,  # Ctrl-C is for the run, which may still need TORCS
            )
        self._end = weakref.finalize(self, _end, self.process, self._socket, self._errors, os.getpid())

    def _read_track(self, name: str) -> Track:
        header = count, length, width = struct.unpack("3d", self._exchange(b"", 24))
        known = KNOWN_TRACKS.get(name, header)
        if not (0 < count < _MOST_SEGMENTS and np.allclose(header, known, rtol=0, atol=0.1)):
            shape = "{:.0f} segments, {:.1f} m long and {:.1f} m wide"
            found, wanted = shape.format(*header), shape.format(*known)
            raise ServerError(f"{name} reads as {found}, but Debian's has {wanted}. Reinstall torcs and torcs-data.")
        rows = np.frombuffer(self._exchange(bytes(8), 8 * _SEGMENT_VALUES * int(count))).reshape(-1, _SEGMENT_VALUES)
        if not math.isclose(rows[:, 0].sum(), length, rel_tol=1e-4):
            raise ServerError(f"the segments of {name} do not add up to its length. Reinstall torcs.")
        return Track(length, width, rows)

    def _ask(self, message: bytes) -> Report:
        values = self._report.unpack(self._exchange(message, self._report.size))
        if not math.isfinite(sum(values)):
            raise PhysicsError("TORCS's physics reached NaN or infinity.")
        return Report(values[:29], *values[29:34], values[34:])  # type: ignore[call-arg]

    def _exchange(self, message: bytes, size: int) -> bytes:
        try:
            if message:
                self._socket.sendall(message, socket.MSG_NOSIGNAL)
            reply = part = self._socket.recv(size)
            while part and len(reply) < size:
                reply += (part := self._socket.recv(size - len(reply)))
        except BlockingIOError:
            raise ServerError(f"TORCS gave no answer in {self._timeout:g} seconds.") from None
        except ConnectionError:
            reply = b""
        if len(reply) < size:
            self._errors.seek(0)
            said = self._errors.read().decode(errors="replace").strip().splitlines()
            raise ServerError(f"TORCS ended unexpectedly{f' ({said[-1][:200]})' if said else ''}.")
        return reply


def _end(process: "subprocess.Popen[bytes]", channel: socket.socket, errors: IO[bytes], owner: int) -> None:
    """The robot leaves by itself when the socket closes. A fork of this process must leave it be."""
    with channel, errors:
        if os.getpid() != owner:
            return
        with suppress(OSError):
            channel.shutdown(socket.SHUT_RDWR)
    try:
        process.wait(_SECONDS_TO_LEAVE)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)  # the group is its own, and its id is ours until we have waited
        process.wait()
