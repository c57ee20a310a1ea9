"""An off-policy learner's `train`, in the form that `kernels.rounds` runs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlathlon.algorithms.binding.acting import NO_ROWS
from rlathlon.algorithms.buffers.replay import ReplayBatches, horizon_of
from rlathlon.algorithms.kernels.rounds import Batch, Replay, Training, Update
from rlathlon.algorithms.kernels.tables import NO_TABLE, Table, can_be_table
from rlathlon.algorithms.loops.routines import NO_ROUTINE, Routine, TapedRoutine

_NO_UPDATE, _NO_SLOTS, _NONE = Update(NO_ROUTINE, np.empty((0, 0), int)), np.empty(0, int), np.empty(0)
_NO_BATCH = Batch(NO_TABLE, NO_TABLE, NO_TABLE, NO_ROWS, _NONE, _NO_SLOTS, _NO_SLOTS, _NONE, _NONE)
NO_REPLAY = Replay(NO_TABLE, NO_TABLE, NO_TABLE, NO_ROWS, NO_ROWS, NO_ROWS, 0, 0.0)


def replay_of(buffer: Any, observations: np.ndarray, action_size: int) -> Replay | None:
    """None unless its arrays are such as the kernels take, with room for just such `observations` at each step."""
    tables = buffer.observations, buffer.next_observations, buffer.actions
    columns = buffer.rewards, buffer.dones, buffer.timeouts
    if not all(map(can_be_table, (*tables, *columns))) or any(column.dtype != np.float32 for column in columns):
        return None
    envs = len(observations)
    widths = observations.size, observations.size, envs * action_size, envs, envs, envs
    if [array.size for array in (*tables, *columns)] != [buffer.buffer_size * width for width in widths]:
        return None
    n_steps, gamma = horizon_of(buffer)
    before, after, actions = map(Table.of, tables)
    return Replay(before, after, actions, *columns, n_steps, gamma)


def through(python: Callable[[], None]) -> Training:
    return Training(id(python), 0, 1, False, _NO_UPDATE, _NO_UPDATE, _NO_BATCH, np.empty((0, 0)))


class CompiledTraining:
    def __init__(
        self, batches: ReplayBatches, routines: list[TapedRoutine], steps: int, cadence: tuple[int, bool]
    ) -> None:
        """`routines` are of the whole gradient step, and then of the lesser one if there is one."""
        self.routines, self._reported = routines, 0
        self._names = list(dict.fromkeys(name for each in routines for name in each.results if name[0] != "_"))
        whole, lesser = map(self._update, (routines[0], routines[-1]))
        before, after, actions, outcomes = batches.arrays()
        size, tables = len(actions), (Table.of(before), Table.of(after), Table.of(actions))
        rooms = (
            np.empty(size),
            np.empty(size, int),
            np.empty(size, int),
            np.empty(before[0].size),
            np.empty(actions[0].size),
        )
        batch = Batch(*tables, outcomes, *rooms)
        self.training = Training(0, steps, *cadence, whole, lesser, batch, np.zeros((3, len(self._names))))

    def _update(self, routine: Routine) -> Update:
        results = routine.results
        logged = [(results[name].ctypes.data, column) for column, name in enumerate(self._names) if name in results]
        return Update(routine.code, np.array(logged, int).reshape(-1, 2))

    def news(self, trains: int) -> dict[str, float] | None:
        """What `train` would have logged since the last call, or None if it has not run."""
        if trains == self._reported:
            return None
        columns = zip(self._names, *self.training.logs.tolist(), strict=True)
        means = {name: total / count for name, total, count, latest in columns if latest > self._reported}
        self._reported = trains
        return means
