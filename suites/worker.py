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
from typing import IO, Any, NamedTuple, NoReturn

import cloudpickle

from rlathlon.common.errors import InputError, one_line, users_frames
from rlathlon.common.imports import import_object
from rlathlon.common.inputs.watching import Reads, watching
from rlathlon.suites.process_group import STACK_SIGNAL, end_own_children, keep_watch
from rlathlon.suites.worker_memory import WorkerMemory
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.spec import GRACE_SECONDS, RunSpec

STOPPED = 75  # the exit code of a worker that was told to stop; a simulator may well exit with 0
SPENT = 76  # that of one which has read files that its next run must not be taken to have read


@dataclass(frozen=True)
class AdvanceJob:
    spec: RunSpec
    folder: Path
    until: int | None
    gpu: int | None = None  # the number of the one that it has to itself


@dataclass(frozen=True)
class CallJob:
    function: str
    arguments: tuple[Any, ...]
    log: Path | None = None  # for what it prints. With one, the worker says when it is `Ready`

    def __reduce__(self) -> tuple[Any, ...]:
        """The arguments may need the user's modules, which the worker imports only once it has said so."""
        return _PackedCall, (self.function, cloudpickle.dumps(self.arguments), self.log)


class _PackedCall(NamedTuple):
    function: str
    arguments: bytes
    log: Path | None


class Ready:
    """The libraries that a call needs are imported. From here on it should be quick."""


def main(lifeline: int) -> None:
    keep_watch(lifeline, GRACE_SECONDS + 1)
    with watching() as reads:
        _Worker(WorkerMemory(reads)).serve()


def _exit(code: int = STOPPED) -> NoReturn:
    end_own_children()
    os._exit(code)


class _Worker:
    def __init__(self, memory: WorkerMemory) -> None:
        self._memory = memory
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
        earlier = self._memory.so_far()
        try:
            job = pickle.loads(pickled)
            return self._advance(job, earlier) if isinstance(job, AdvanceJob) else self._call(job)
        except InputError as error:
            return error
        except (Exception, SystemExit) as error:
            return InputError(one_line(error) + users_frames(error))

    def _call(self, job: _PackedCall) -> Any:
        function = import_object(job.function)
        with _output_to(job.log or Path(os.devnull)):
            if job.log is not None:
                self._send(Ready())
            return function(*pickle.loads(job.arguments))

    def _advance(self, job: AdvanceJob, earlier: Reads) -> Any:
        if not self._memory.suits(job.spec, earlier):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            _exit(SPENT)
        import torch

        from rlathlon.training.advance import advance
        from rlathlon.training.supervisor import Control

        if job.gpu is not None:
            torch.cuda.set_device(job.gpu)
        folder = RunFolder(job.folder)
        folder.path.mkdir(parents=True, exist_ok=True)
        self._training = True
        try:
            with _output_to(folder.log):
                return advance(job.spec, folder, Control(self._send, self._stop, job.until, earlier))
        finally:
            self._training = False
            self._memory.remember(job.spec)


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
