"""A Python subprocess that takes pickled requests on its standard input, and answers on its standard output.

It is a plain subprocess, because multiprocessing would import the user's script again and need a `__main__` guard in
it. The end of its input tells it to stop, so it also stops when its parent dies, however that happens.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlathlon.common.resources import ONE_THREAD

Inbox = queue.SimpleQueue[tuple[Any, Any]]  # who has answered, and what


def import_path() -> list[str]:
    return [entry or str(Path.cwd()) for entry in sys.path]


def python_command(main: Callable[..., object], *arguments: str | float, path: Sequence[str] = ()) -> list[str]:
    """It calls `main` in a new Python, which finds modules in `path`, or else where this one does."""
    start = f"import sys; sys.path[:] = sys.argv[1:]; from {main.__module__} import {main.__name__} as main"
    return [sys.executable, "-u", "-c", f"{start}; main(*{arguments!a})", *(path or import_path())]


@dataclass(frozen=True)
class Exit:
    """A process's last answer."""

    code: int

    def __str__(self) -> str:
        if self.code >= 0:
            return f"exited with code {self.code}"
        return f"was ended by signal {-self.code} ({signal.strsignal(-self.code)})"


class PipedProcess:
    """The parent's end. `variables` are added to the environment, and `options` go to Popen."""

    def __init__(self, command: list[str], inbox: Inbox, variables: Mapping[str, str], **options: Any) -> None:
        environment = {**os.environ, **ONE_THREAD, **variables}
        options |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment}
        self.process: subprocess.Popen[Any] = subprocess.Popen(command, **options)
        self._reader = threading.Thread(target=self._forward, args=(inbox,), daemon=True)
        self._reader.start()

    def send(self, pickled_request: bytes) -> None:
        assert self.process.stdin is not None
        with suppress(OSError, ValueError):  # it has died or was stopped, and its Exit is on the way
            self.process.stdin.write(pickle.dumps(pickled_request))
            self.process.stdin.flush()

    def ask_to_stop(self) -> None:
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.close()

    def wait(self, seconds: float) -> None:
        self._reader.join(seconds)

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _forward(self, inbox: Inbox) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as stream, suppress(EOFError, pickle.UnpicklingError):
            while True:
                inbox.put((self, pickle.load(stream)))
        self.kill()
        inbox.put((self, Exit(self.process.returncode)))


class ParentPipe:
    """The subprocess's end. `on_end` is called from another thread when the input has ended."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        # Simulators print, and read keys. They get the standard streams, and the parent's pipes are put aside.
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        # Each is still a pickle, so that the imports it needs happen on the main thread.
        self.requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(on_end,), daemon=True).start()

    def send(self, answer: object) -> None:
        with suppress(OSError):  # the parent has gone
            self._output.write(pickle.dumps(answer))
            self._output.flush()

    def _listen(self, on_end: Callable[[], None]) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self.requests.put(pickle.load(self._input))
        self.requests.put(b"")  # it wakes whoever waits for a request
        on_end()
