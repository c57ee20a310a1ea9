"""Keeps the two sides of a lock-step on one core.

Left alone, Linux wakes each side on an idle core, and waking that core costs more than a frame of TORCS does.
"""

import ctypes
import os
from functools import cache

ANY_CORE = -1


class StayingHere:
    """Holds the calling thread on its core, which it gives. Outside the block, the system may move it as before."""

    def __enter__(self) -> int:
        try:
            self._allowed: set[int] | None = os.sched_getaffinity(0)
            os.sched_setaffinity(0, (core := _c_library().sched_getcpu(),))
        except (OSError, ValueError):  # a sandbox forbids it
            self._allowed, core = None, ANY_CORE
        return int(core)

    def __exit__(self, *_: object) -> None:
        if self._allowed is not None:
            os.sched_setaffinity(0, self._allowed)


@cache
def _c_library() -> ctypes.PyDLL:
    return ctypes.PyDLL(None)
