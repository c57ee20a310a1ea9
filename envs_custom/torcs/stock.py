"""Episodes on Debian's TORCS, which is relaunched when it crashes or stalls."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rlathlon.common.errors import ServerError
from rlathlon.envs_custom.torcs.connection import Connection, Grid, PhysicsError, Report
from rlathlon.envs_custom.torcs.installation import Installation
from rlathlon.envs_custom.torcs.robot import robot_library
from rlathlon.envs_custom.torcs.sensors import TRACK_POSITION, Command, Reading, sector_ranges

if TYPE_CHECKING:
    from rlathlon.envs_custom.torcs.camera import Camera

_log = logging.getLogger("rlathlon")
_BEHIND_LINE, _CAR_GAP, _ATTEMPTS, _MOST_DRAWS = 25.0, 10.0, 2, 20


class StockTorcs:
    """A `BackEnd`. TORCS is deterministic, so after a relaunch the episode is played again and goes on where it was."""

    def __init__(
        self,
        track: str,
        angles: Sequence[float],
        *,
        opponents: int,
        starts_anywhere: bool,
        timeout: float,
        relaunch_every: int | None,
    ) -> None:
        self._track_name, self._angles, self._opponents, self._timeout = track, angles, opponents, timeout
        self._starts_anywhere, self._relaunch_every = starts_anywhere, relaunch_every
        self._connection: Connection | None = None
        self._episodes = self.failures = 0
        self.lap_length = np.inf

    def start(self, generator: np.random.Generator) -> Reading:
        if self._relaunch_every and self._episodes >= self._relaunch_every:
            self.close()
        self._commands: list[Command] = []
        # A car that is put down on a jump may land badly. Then another place is drawn.
        for _ in range(_MOST_DRAWS):
            with suppress(PhysicsError):
                self._latest = self._start_at(generator.random(3))
                if not (
                    self._starts_anywhere and (self._latest.damage or abs(self._latest.sensors[TRACK_POSITION]) > 1)
                ):
                    self._episodes, self._distance, self.failures = self._episodes + 1, 0.0, 0
                    return self._read(self._latest)
        raise ServerError(f"TORCS could not put the car down on {self._track_name}. Check the track's file.")

    def step(self, command: Command) -> Reading | None:
        if self._connection is None:
            return None
        report: Report | None
        try:
            report = self._connection.step(command)
        except ServerError as error:
            report = self._recover(command, error)
        self._commands.append(command)
        return None if report is None else self._read(report)

    def opponent_ranges(self) -> Sequence[float]:
        return sector_ranges(self._cars())

    def view(self) -> np.ndarray:
        return self._camera.observation(self._cars(), self._latest.from_line)

    def picture(self) -> np.ndarray:
        return self._camera.picture(self._cars(), self._latest.from_line)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection, self._episodes = None, 0

    @cached_property
    def _camera(self) -> "Camera":
        from rlathlon.envs_custom.torcs.camera import Camera

        return Camera(self.track)

    def _cars(self) -> np.ndarray:
        return np.array(self._latest.cars).reshape(-1, 4)

    def _connect(self) -> Connection:
        if self._connection is None:
            installation = Installation.expected()
            robot = robot_library(installation)
            self._connection = Connection(installation, robot, self._track_name, self._opponents, self._timeout)
            self.track, self.lap_length = self._connection.track, self._connection.track.length
        return self._connection

    def _start_at(self, draws: np.ndarray, attempts_left: int = _ATTEMPTS) -> Report:
        try:
            connection = self._connect()
            self._grid = self._choose_grid(*draws)
            return connection.start(self._grid, self._angles)
        except PhysicsError:
            raise
        except ServerError as error:
            self.close()
            if not attempts_left:
                raise
            _log.warning("%s Relaunching it.", error)
        return self._start_at(draws, attempts_left - 1)

    def _choose_grid(self, along: float, across: float, side: float) -> Grid:
        if not self._starts_anywhere:
            return Grid(_BEHIND_LINE, rows=2 if self._opponents else 1)
        room = self.lap_length - _CAR_GAP * (self._opponents + 2)
        return Grid(_CAR_GAP + along * room, 2 if self._opponents else 1 + int(3 * across), side < 0.5)

    def _read(self, report: Report) -> Reading:
        half = self.lap_length / 2
        self._distance += (report.from_line - self._latest.from_line + half) % self.lap_length - half
        self._latest = report
        return Reading(report.sensors, report.time, self._distance, report.damage, report.rank)

    def _recover(self, command: Command, error: ServerError) -> Report | None:
        for _ in range(_ATTEMPTS):
            _log.warning("%s Relaunching it, and playing the episode again up to here.", error)
            self.close()
            try:
                connection = self._connect()
                report = connection.start(self._grid, self._angles)
                for earlier in self._commands:
                    report = connection.step(earlier)
                if report == self._latest:
                    return connection.step(command)
                error = ServerError("TORCS did not repeat the episode.")
            except ServerError as again:
                error = again
        _log.warning("%s The episode is cut short, and counted in simulator_failures.", error)
        self.close()
        self.failures = 1
        return None
