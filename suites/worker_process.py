"""The coordinator's handle on one worker."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from rlathlon.common.resources import ONE_THREAD
from rlathlon.suites.process_group import STACK_SIGNAL, apart, kill_worker
from rlathlon.suites.worker import SPENT, STOPPED, AdvanceJob, CallJob


@dataclass(frozen=True)
class Exit:
    """A worker's last answer."""

    code: int

    @property
    def was_asked_for(self) -> bool:
        return self.code == STOPPED

    @property
    def wants_a_new_process(self) -> bool:
        return self.code == SPENT

    def __str__(self) -> str:
        if self.code >= 0:
            return f"the worker process exited with code {self.code}"
        return f"the worker process was ended by signal {-self.code} ({signal.strsignal(-self.code)})"


class WorkerProcess:
    """A plain subprocess: multiprocessing would import the user's script again, and need a `__main__` guard in it."""

    def __init__(
        self,
        answers: "queue.SimpleQueue[tuple[Any, Any]]",
        search_folder: Path | None,
        *,
        shadows: bool = False,
        more: Mapping[str, str] | None = None,
    ) -> None:
        """`shadows`: the modules in `search_folder` come before all others. `more` is added to its environment."""
        self.job: AdvanceJob | CallJob | None = None
        self.silence = 0.0  # seconds since it last answered
        self.has_answered = self.has_hung = False  # during this job
        self._ending = threading.Lock()
        lifeline, self._lifeline = os.pipe()
        path = [entry or str(Path.cwd()) for entry in sys.path]
        if search_folder is not None:
            path.insert(0 if shadows else len(path), str(search_folder))
        start = f"import sys; sys.path[:] = sys.argv[1:]; from rlathlon.suites.worker import main; main({lifeline})"
        self._process: subprocess.Popen[bytes] = subprocess.Popen(
            [sys.executable, "-u", "-c", start, *path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A set's order must not differ between workers.
            env=os.environ | ONE_THREAD | {"PYTHONHASHSEED": "0", **(more or {})},
            **apart(lifeline),
        )
        os.close(lifeline)
        self._reader = threading.Thread(target=self._forward, args=(answers,), daemon=True)
        self._reader.start()

    def give(self, job: AdvanceJob | CallJob) -> None:
        self.job, self.silence, self.has_answered = job, 0.0, False
        self.send(cloudpickle.dumps(job))

    def send(self, pickled_job: bytes) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # it has died or was stopped, and its Exit is on the way
            self._process.stdin.write(pickle.dumps(pickled_job))
            self._process.stdin.flush()

    def ask_to_stop(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()

    def wait(self, seconds: float) -> None:
        self._reader.join(seconds)

    def end_as_hung(self) -> None:
        self.has_hung = True
        if STACK_SIGNAL is not None:
            self._process.send_signal(STACK_SIGNAL)
            self.wait(0.5)
        self.kill()

    def kill(self) -> None:
        """With every process that it has started."""
        with self._ending:
            if self._lifeline >= 0:
                kill_worker(self._process)
                os.close(self._lifeline)
                self._lifeline = -1

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def _forward(self, answers: "queue.SimpleQueue[tuple[Any, Any]]") -> None:
        assert self._process.stdout is not None
        with self._process.stdout as stream, suppress(EOFError, pickle.UnpicklingError):
            while True:
                answers.put((self, pickle.load(stream)))
        self.kill()
        answers.put((self, Exit(self._process.returncode)))
