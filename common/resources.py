"""What this process may use, which under a scheduler or in a container is less than the machine has."""

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
ONE_THREAD = dict.fromkeys((*_THREAD_POOLS, "OPENCV_FOR_THREADS_NUM"), "1")  # for a child's environment
_CGROUPS, _OWN_CHILDREN = Path("/sys/fs/cgroup"), Path("/proc/thread-self/children")


def available_cores() -> int:
    """Within this process's affinity and its container's CPU quota."""
    import joblib

    return int(joblib.cpu_count())


def cpu_seconds() -> float:
    """Of this process and of all that it has started, such as a simulator that is a program of its own."""
    import psutil

    ended = os.times()
    total = time.process_time() + ended.children_user + ended.children_system
    for child in descendants():
        with suppress(psutil.Error):
            total += sum(psutil.Process(child).cpu_times()[:4])  # its own, and that of its children that have ended
    return total


def descendants() -> set[int]:
    """The ids of this process's children, of theirs, and so on."""
    import psutil

    if _OWN_CHILDREN.exists():
        return _listed_descendants(os.getpid())
    return {child.pid for child in psutil.Process().children(recursive=True)}


def _listed_descendants(parent: int) -> set[int]:
    """Linux lists each thread's children. psutil would look at every process of the machine."""
    children: set[int] = set()
    with suppress(OSError):  # a process or a thread may end at any time
        for thread in Path(f"/proc/{parent}/task").iterdir():
            with suppress(OSError):
                children.update(map(int, (thread / "children").read_bytes().split()))
    return children.union(*map(_listed_descendants, children))


@cache
def available_memory() -> int:
    """In bytes, whether or not it is in use just now."""
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    for path in _cgroup_limit_files():
        with suppress(OSError, ValueError):  # it may say "max"
            limits.append(int(path.read_text()))
    return min(limits)


def _cgroup_limit_files() -> list[Path]:
    """Of this process's group and of those above it, in cgroups 2 and 1."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    files = []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers in ("", "memory"):
            own, name = Path(group.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
            files += [_CGROUPS / controllers / folder / name for folder in (own, *own.parents)]
    return files
