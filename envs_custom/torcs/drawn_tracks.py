"""Episodes on several tracks, of which one is drawn at each start."""

from collections.abc import Sequence

import numpy as np

from rlathlon.envs_custom.torcs.sensors import BackEnd, Command, Reading


class DrawnTracks:
    """A `BackEnd`. A TORCS process holds one track, so each track has its own, which starts when it is first drawn."""

    def __init__(self, back_ends: Sequence[BackEnd]) -> None:
        self._back_ends, self._current = back_ends, back_ends[0]

    @property
    def failures(self) -> int:
        return self._current.failures

    @property
    def lap_length(self) -> float:
        return self._current.lap_length

    def start(self, generator: np.random.Generator) -> Reading:
        self._current = self._back_ends[int(generator.integers(len(self._back_ends)))]
        return self._current.start(generator)

    def step(self, command: Command) -> Reading | None:
        return self._current.step(command)

    def opponent_ranges(self) -> Sequence[float]:
        return self._current.opponent_ranges()

    def view(self) -> np.ndarray:
        return self._current.view()

    def picture(self) -> np.ndarray:
        return self._current.picture()

    def close(self) -> None:
        for back_end in self._back_ends:
            back_end.close()
