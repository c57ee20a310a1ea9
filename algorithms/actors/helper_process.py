"""The learner's handle on one helper."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from rlathlon.algorithms.actors.helper import START_SECONDS, Message
from rlathlon.common.resources import ONE_THREAD

_LEEWAY_SECONDS = 3.0  # its own watch comes first, and shows where it hangs

Inbox = queue.SimpleQueue[tuple["HelperProcess", Message | None]]  # None when it has ended


class HelperProcess:
    """A plain subprocess: multiprocessing would import the user's script again, and need a `__main__` guard in it."""

    def __init__(self, brief: Path, timeout: float, inbox: Inbox) -> None:
        self.unanswered, self.cpu_seconds, self.silence = 0, 0.0, 0.0
        self.has_started, self.error, self._timeout = False, "", timeout
        path = [entry or str(Path.cwd()) for entry in sys.path]
        start = f"import sys; sys.path[:] = sys.argv[2:]; import {Message.__module__} as helper"
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-c", f"{start}; helper.main(sys.argv[1], {float(timeout)})", str(brief), *path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD,
        )
        threading.Thread(target=self._forward, args=(inbox,), daemon=True).start()

    def give(self, order: object) -> None:
        assert self.process.stdin is not None
        self.unanswered += 1
        with suppress(OSError):  # it has died, and that news is on the way
            self.process.stdin.write(pickle.dumps(pickle.dumps(order)))
            self.process.stdin.flush()

    def has_hung(self) -> bool:
        return self.silence > max(self._timeout, 0 if self.has_started else START_SECONDS) + _LEEWAY_SECONDS

    def dismiss(self) -> None:
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.close()

    def end(self, patience: float = 0.0) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        self.process.kill()
        self.process.wait()
        self.dismiss()

    def fate(self) -> str:
        """After `end`."""
        code = self.process.returncode
        if self.error:
            return f"failed ({self.error})"
        if self.has_hung() or (code == 1 and self.has_started and self.silence >= self._timeout / 2):
            return f"made no progress for {self._timeout:g} s, the `actor_timeout`"
        return f"exited with code {code}" if code >= 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"

    def _forward(self, inbox: Inbox) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as stream, suppress(EOFError, pickle.UnpicklingError):
            while True:
                inbox.put((self, pickle.load(stream)))
        inbox.put((self, None))
