"""Several threads on one program, which has been cut into jobs.

Each thread takes the next job in the list, and begins it once all jobs of the earlier stages have ended. So nobody
waits for a thread that has not woken up yet, and the results do not depend on who does what.
"""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.extending import intrinsic

from rlathlon.common.jit import precompile, threaded_kernel
from rlathlon.common.kernels.calls import address_of, call_c, call_kernel
from rlathlon.tape.engine import lanes
from rlathlon.tape.engine.machine import execute

MOST_THREADS = 8
_TAKEN, _ENDED, _ERROR = 0, 8, 16  # among the counters, a cache line apart
_SPINS = 4000  # some microseconds. After that, the thread that is waited for may need this one's core


@intrinsic  # type: ignore[untyped-decorator]
def _count(context: Any, address: Any) -> Any:
    """Add 1, and return the number before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", lanes.pointer(builder, lanes.INT64, arguments[0]), lanes.INT64(1), "acq_rel")

    return types.int64(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _read(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(lanes.pointer(builder, lanes.INT64, arguments[0]), "acquire", 8)

    return types.int64(types.int64), generate


@threaded_kernel
def work(jobs: np.ndarray, counters: np.ndarray, machine: int, give_way: int, is_leader: bool) -> None:
    """A row of `jobs` has a program's address, and the count of earlier stages' jobs. The leader stays to the end."""
    start = np.int64(counters.ctypes.data)
    while True:
        job = _count(start + 8 * _TAKEN)
        if job >= len(jobs) and not is_leader:
            return
        spins, awaited = 0, jobs[job, 1] if job < len(jobs) else len(jobs)
        while _read(start + 8 * _ENDED) < awaited:
            spins += 1
            if spins > _SPINS:
                call_c(give_way, 0, 0, 0)
        if job >= len(jobs):
            return
        if not _read(start + 8 * _ERROR):
            zero = np.int64(0)
            outcome = call_kernel(machine, (jobs[job, 0], zero + 1, zero, zero, zero, zero))
            if outcome < 0:
                counters[_ERROR] = outcome
        _count(start + 8 * _ENDED)


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS - 1, "rlathlon-tape")


class Team:
    """`execute` must have been compiled."""

    def __init__(self, jobs: np.ndarray, threads: int) -> None:
        give_way = ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else ctypes.CDLL(None).sched_yield
        self._addresses = address_of(execute, (numba.int64,) * 6), ctypes.cast(give_way, ctypes.c_void_p).value or 0
        self._jobs, self._threads = jobs, threads
        precompile(partial(work, jobs, np.empty(0, np.int64), *self._addresses, True))

    def run(self) -> int:
        """Returns an error, or else 0."""
        counters = np.zeros(_ERROR + 1, np.int64)  # new ones, because a helper may wake up after the end
        for _ in range(self._threads - 1):
            _helpers().submit(work, self._jobs, counters, *self._addresses, False)
        work(self._jobs, counters, *self._addresses, True)
        return int(counters[_ERROR])
