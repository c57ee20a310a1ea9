"""Plays a mission on a server whose replies lag, and which may fail."""

import logging
import math
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rlathlon.common.errors import ServerError
from rlathlon.envs_custom.malmo.mission.reading import Mission
from rlathlon.envs_custom.malmo.mission.senses import SMALL_VIDEO, Video
from rlathlon.envs_custom.malmo.protocol.client import Connection
from rlathlon.envs_custom.malmo.protocol.mission_init import mission_init
from rlathlon.envs_custom.malmo.protocol.wire import LOCK_STEP, LOOK
from rlathlon.envs_custom.malmo.world.back_end import Observation, Reply
from rlathlon.envs_custom.malmo.world.referee import Quotas
from rlathlon.envs_custom.malmo.world.terrain import Terrain
from rlathlon.envs_custom.seats import Address, Seat, find_seat

_log = logging.getLogger("rlathlon")

_STATS = ("TotalTime", "XPos", "YPos", "ZPos", "Yaw", "Pitch", "Life")
_START_TICKS = 20  # how long a mission may have run before its first observation reaches us


class RemoteWorld:
    """A `BackEnd`. An episode that breaks off is truncated if `is_training`. Otherwise that would be a wrong score."""

    def __init__(self, mission: Mission, addresses: Sequence[Address], timeout: float, retries: int, lag: int) -> None:
        self._mission, self._addresses = mission, addresses
        self._timeout, self._retries, self._lag = timeout, retries, lag
        self._video, self._experiment = mission.senses.video or SMALL_VIDEO, str(uuid.uuid4())
        self.is_training, self._episode, self._broken_episodes = False, 0, 0
        self._reward, self._is_done = 0.0, False
        self._seat: Seat | None = None
        self._connection: Connection | None = None

    def start(self, chance: int, terrain: Terrain | None) -> Observation:
        self._seat = (self._seat or find_seat(self._addresses, self, self._timeout)).take(self)
        document, failures = mission_init(self._mission, self._experiment, chance, terrain), 0
        while True:
            try:
                return self._start(self._seat.address, document)
            except OSError as error:
                self._give_up_or_warn(error, may_go_on=(failures := failures + 1) <= self._retries)
                time.sleep(min(2.0 ** (failures - 1), self._timeout))

    def step(self, action: str, ticks: int) -> Reply:
        if self._connection is None and not self.is_training:
            raise ServerError("this episode has lost its Malmo server. Reset the environment.")
        try:
            if self._connection is not None and not self._is_done:
                self._act(self._connection, action, ticks)
        except OSError as error:
            self._broken_episodes += 1
            self._give_up_or_warn(error, may_go_on=self.is_training and self._broken_episodes <= self._retries)
        reward, self._reward, is_done = self._reward, 0.0, self._is_done
        self._broken_episodes *= not is_done
        is_truncated = self._has_run_out() if is_done else self._connection is None
        return Reply(dict(self._seen), reward, is_done and not is_truncated, is_truncated)

    def frame(self, video: Video) -> np.ndarray:
        import cv2

        frame = np.frombuffer(self._frame, np.uint8).reshape(self._video)[::-1, :, : video.channels]
        return cv2.resize(np.ascontiguousarray(frame), (video.width, video.height), interpolation=cv2.INTER_AREA)

    def lose_seat(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def close(self) -> None:
        if self._connection is not None:
            with suppress(OSError):
                self._connection.forget_token()
        self.lose_seat()
        if self._seat is not None:
            self._seat.leave(self)
        self._seat = None

    def _start(self, address: Address, document: bytes) -> Observation:
        self._connection = connection = self._connection or Connection(address, self._timeout, math.prod(self._video))
        self._episode += 1
        connection.start(document, f"{self._experiment}:0:{self._episode}")
        self._seen: Observation = {}
        self._reward, self._is_done, self._is_lock_step = 0.0, False, False
        self._quotas = Quotas(self._mission.rules.quotas)
        self._send(connection, LOOK)
        if not self._seen:
            raise ConnectionError("the mission ended before its first observation")
        self._began_at = self._seen["TotalTime"]
        return dict(self._seen)

    def _act(self, connection: Connection, action: str, ticks: int) -> None:
        for command in self._mission.commands.interpret(action):
            self._quotas.count(command.verb)
        # Minecraft answers with what it saw before the command, and goes on by its own clock.
        self._send(connection, action or ("" if self._is_lock_step else LOOK))
        until = self._seen["TotalTime"] + (ticks - 1 if self._is_lock_step else max(ticks, self._lag))
        attempts = connection.attempts("advance its clock", 0)
        while not self._is_done and self._seen["TotalTime"] < until:
            next(attempts)
            self._send(connection, "" if self._is_lock_step else LOOK)

    def _send(self, connection: Connection, action: str) -> None:
        """And wait for a whole observation, or for the end. An old one must not pass for the present."""
        for _ in connection.attempts("send a whole observation", 0):
            reward, self._is_done, info = connection.step(action)
            self._reward, self._frame, action = self._reward + reward, connection.frame, LOOK
            self._is_lock_step |= bool(info.pop(LOCK_STEP, False))
            if self._is_whole(info):
                self._seen = info
            if self._seen is info or self._is_done:
                return

    def _is_whole(self, info: Observation) -> bool:
        """Minecraft fetches the stats and the grids apart, so a first observation may lack some, and a last one all."""
        senses = self._mission.senses
        numbers = [info.get(key) for key in (*_STATS, *senses.distances)] + [info.get("yawDelta", 0)]
        grids = [(info.get(grid.name), math.prod(grid.size)) for grid in senses.grids]
        return all(isinstance(number, int | float) and abs(number) < 1e30 for number in numbers) and all(
            isinstance(names, list) and len(names) == size and all(isinstance(name, str) for name in names)
            for names, size in grids
        )

    def _has_run_out(self) -> bool:
        """MalmoEnv does not say why a mission ended, so the clock and the count of commands must tell."""
        limit, slack = self._mission.rules.time_limit, 0 if self._is_lock_step else _START_TICKS + self._lag
        is_late = limit is not None and self._seen["TotalTime"] - self._began_at + slack >= limit.ticks
        return self._seen["Life"] > 0 and (is_late or self._quotas.spent is not None)

    def _give_up_or_warn(self, error: OSError, *, may_go_on: bool) -> None:
        assert self._seat is not None
        self.lose_seat()
        is_silent = isinstance(error, TimeoutError) and str(error) == "timed out"
        cause = f"it sent nothing whole for {self._timeout:g} s" if is_silent else error.strerror or str(error)
        event = f"the Malmo server at {self._seat.address} failed ({cause})"
        if not may_go_on:
            raise ServerError(f"{event}. See its log, start it again, and repeat the command.") from error
        _log.warning("%s, so the mission is started again.", event)
