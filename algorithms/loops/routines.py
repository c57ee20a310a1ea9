"""Tapes, in the form that `kernels.routines` runs."""

import ctypes
from collections import deque
from collections.abc import Callable
from functools import cache

import gymnasium as gym
import numba
import numpy as np
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.algorithms.kernels import routines as at
from rlathlon.common.kernels.calls import address_of, bits_of
from rlathlon.tape import drawing
from rlathlon.tape.engine.machine import execute
from rlathlon.tape.taped import Results, Taped
from rlathlon.tape.tracing.trace import Trace

# What a loop changes as it goes, apart from the weights and the model's clocks.
MOVING = np.ndarray, deque, gym.Env, VecEnv, BaseBuffer, RunningMeanStd, Logger, ActionNoise
NO_ROUTINE = np.empty((0, 0), np.int64)
# The C functions behind `Generator`'s methods, which NumPy exports for this use. Only the last gives float64.
_FILLS = {
    drawing.normal: "random_standard_normal_fill_f",
    drawing.uniform: "random_standard_uniform_fill_f",
    drawing.share: "random_standard_uniform_fill",
}


@cache
def fill_address(distribution: drawing.Distribution) -> int:
    function = getattr(ctypes.CDLL(np.random._generator.__file__), _FILLS[distribution])  # type: ignore[index]
    return int(ctypes.cast(function, ctypes.c_void_p).value or 0)


@cache
def _machine_address() -> int:
    return address_of(execute, (numba.int64,) * 6)


class Routine:
    """`code` holds addresses, so this object must live for as long as a loop uses it."""

    results: Results  # each run overwrites them

    def __init__(self, python: Callable[[], object], draws: int = 0) -> None:
        """As it is, it only calls `python`."""
        self.code, self._python = np.zeros((1 + draws, at.WIDTH), np.int64), python
        self.code[0, at.PYTHON] = id(python)

    def settle(self) -> None:
        """After a loop has run it."""


class TapedRoutine(Routine):
    def __init__(self, taped: Taped, trace: Trace, generator: np.random.Generator) -> None:
        """`trace` is what `taped` has lent."""

        def check_or_fail() -> None:
            if header[at.PROGRAM]:
                taped.fail(int(header[at.OUTCOME]), generator)
            taped.run_checked(trace, generator)
            header[at.PROGRAM] = trace.program.address

        super().__init__(check_or_fail, len(trace.draws))
        self._taped, self._trace, self.results, code = taped, trace, trace.program.results, self.code
        header, program = code[0], 0 if taped.is_check_due() else trace.program.address
        header[at.MACHINE : at.RUNS] = _machine_address(), program, bits_of(generator.bit_generator)
        self._wide = [np.empty(array.size) for _, array in trace.draws]
        for row, (distribution, array), wide in zip(code[1:], trace.draws, self._wide, strict=True):
            row[: at.WIDE] = fill_address(distribution), array.ctypes.data, array.size
            row[at.WIDE] = wide.ctypes.data if distribution is drawing.share else 0

    def still_holds(self) -> bool:
        return self._taped.still_holds(self._trace)

    def settle(self) -> None:
        self._taped.count(self._trace, int(self.code[0, at.RUNS]))
        self.code[0, at.RUNS] = 0


def lent(taped: Taped, generator: np.random.Generator, *, is_alone: bool) -> TapedRoutine | None:
    """None if it must be called through Python. `is_alone`: no code of the user's will run meanwhile."""
    trace = taped.lend(is_alone=is_alone and not taped.may_read(MOVING))
    return None if trace is None else TapedRoutine(taped, trace, generator)


def through_python(function: Callable[[], Results], shapes: dict[str, tuple[int, ...]]) -> Routine:
    results = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}

    def call() -> None:
        given = function()
        for name, array in results.items():
            array[...] = given[name]

    routine = Routine(call)
    routine.results = results
    return routine
