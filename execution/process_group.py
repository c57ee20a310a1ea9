"""Ends a worker with all that it has started. Windows has no process groups; there, its descendants are found."""

import os
import signal
import subprocess
from contextlib import suppress
from typing import Any

HAS_GROUPS = hasattr(os, "killpg")
STACK_SIGNAL: int | None = getattr(signal, "SIGUSR1", None)  # has a worker write its stack to the run's log


def apart(lifeline: int) -> dict[str, Any]:
    """Popen's arguments for a worker. Ctrl-C then reaches only the coordinator, which passes it on."""
    if HAS_GROUPS:
        return {"start_new_session": True, "pass_fds": [lifeline]}
    return {"creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)}


def keep_watch(lifeline: int, seconds: float) -> None:
    """In a worker. `lifeline` is a pipe that nobody writes to, and that ends when the coordinator does.

    A worker that hangs inside a simulator runs no Python, so a shell waits for that, and then kills the whole group.
    """
    if HAS_GROUPS:
        watch = ["/bin/sh", "-c", f"read _; sleep {seconds:.0f}; kill -s KILL 0"]
        subprocess.Popen(watch, stdin=lifeline, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        os.close(lifeline)


def end_own_children() -> None:
    """In a worker: the watch, and whatever a simulator has started."""
    if HAS_GROUPS:
        os.killpg(0, signal.SIGTERM)
    else:
        _kill_descendants(os.getpid())


def kill_worker(process: "subprocess.Popen[bytes]") -> None:
    if HAS_GROUPS:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:  # else its id may be another's by now
        _kill_descendants(process.pid)
        process.kill()
    process.wait()


def _kill_descendants(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
