"""A worker process. It reads pickled jobs from standard input and writes pickled answers to standard output.

The end of its input tells it to stop, so it also stops when the coordinator dies, however that happens.
"""

import faulthandler
import importlib
import logging
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from rlathlon.common.errors import InputError, one_line
from rlathlon.common.imports import import_object
from rlathlon.suites.process_group import STACK_SIGNAL, end_own_children, keep_watch
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.spec import GRACE_SECONDS, RunSpec

STOPPED = 75  # the exit code of a worker that was told to stop; a simulator may well exit with 0


@dataclass(frozen=True)
class AdvanceJob:
    spec: RunSpec
    folder: Path
    until: int | None


@dataclass(frozen=True)
class CallJob:
    function: str
    arguments: tuple[Any, ...]


def main(lifeline: int) -> None:
    keep_watch(lifeline, GRACE_SECONDS + 1)
    _Worker().serve()


def _exit() -> None:
    end_own_children()
    os._exit(STOPPED)


class _Worker:
    def __init__(self) -> None:
        # Simulators print, and read keys. They get the standard streams; the coordinator's pipes are put aside.
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        silence = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(silence, stream)
        self._jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._training = False

    def serve(self) -> None:
        faulthandler.enable()
        if STACK_SIGNAL is not None:
            faulthandler.register(STACK_SIGNAL)
        logging.basicConfig(format="%(message)s")
        for number in (signal.SIGINT, signal.SIGTERM):  # a scheduler signals every process of a job
            signal.signal(number, lambda *_: threading.Thread(target=self._shut_down, daemon=True).start())
        threading.Thread(target=self._listen, args=(self._input,), daemon=True).start()
        while not self._stop.is_set():
            self._send(self._do(self._jobs.get()))
        _exit()

    def _listen(self, stream: IO[bytes]) -> None:
        # Each job is a pickle inside a pickle, so that the imports it needs happen on the main thread.
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._jobs.put(pickle.load(stream))
        self._shut_down()

    def _shut_down(self) -> None:
        self._stop.set()
        if self._training:
            time.sleep(GRACE_SECONDS)
        _exit()

    def _send(self, answer: object) -> None:
        with suppress(OSError):  # the coordinator has gone; the run still saves
            self._output.write(pickle.dumps(answer))
            self._output.flush()

    def _do(self, pickled: bytes) -> Any:
        importlib.invalidate_caches()  # on a cluster, modules arrive with the jobs
        try:
            job = pickle.loads(pickled)
            return self._advance(job) if isinstance(job, AdvanceJob) else import_object(job.function)(*job.arguments)
        except InputError as error:
            return error
        except (Exception, SystemExit) as error:
            return InputError(one_line(error))

    def _advance(self, job: AdvanceJob) -> Any:
        from rlathlon.training.advance import advance
        from rlathlon.training.supervisor import Control

        folder = RunFolder(job.folder)
        folder.path.mkdir(parents=True, exist_ok=True)
        self._training = True
        try:
            with _output_to(folder.log):
                return advance(job.spec, folder, Control(self._send, self._stop, job.until))
        finally:
            self._training = False


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    def point_at(target: Path | str) -> None:
        with suppress(OSError):  # a full disk
            sys.stdout.flush()
            sys.stderr.flush()
        with Path(target).open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)

    point_at(path)
    try:
        yield
    finally:
        point_at(os.devnull)
