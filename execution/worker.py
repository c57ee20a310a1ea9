"""A worker process. It does one job at a time, and stops when its input ends."""

import faulthandler
import importlib
import logging
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from rlathlon.common.errors import InputError, one_line
from rlathlon.common.inputs.sources import users_frames
from rlathlon.common.inputs.watching import Reads, watching
from rlathlon.common.subprocesses import ParentPipe
from rlathlon.execution.garbage import import_libraries
from rlathlon.execution.jobs import SPENT, STOPPED, AdvanceJob, CallJob, Ready
from rlathlon.execution.process_group import STACK_SIGNAL, end_own_children, keep_watch
from rlathlon.execution.worker_memory import WorkerMemory
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.spec import GRACE_SECONDS

if TYPE_CHECKING:
    from rlathlon.training.persistence.warm_runs import WarmRuns


def main(lifeline: int, gets_modules: bool) -> None:
    """`gets_modules`: on a cluster, the user's modules arrive with the jobs."""
    keep_watch(lifeline, GRACE_SECONDS + 1)
    with watching() as reads:
        _Worker(WorkerMemory(reads), gets_modules).serve()


def _exit(code: int = STOPPED) -> NoReturn:
    end_own_children()
    os._exit(code)


class _Worker:
    def __init__(self, memory: WorkerMemory, gets_modules: bool) -> None:
        self._memory, self._gets_modules = memory, gets_modules
        self._stop = threading.Event()
        self._training = False
        self._warm_runs: WarmRuns | None = None  # made with the first run, because it needs torch
        faulthandler.enable()
        if STACK_SIGNAL is not None:
            faulthandler.register(STACK_SIGNAL)
        logging.basicConfig(format="%(message)s")
        for number in (signal.SIGINT, signal.SIGTERM):  # a scheduler signals every process of a job
            signal.signal(number, lambda *_: threading.Thread(target=self._shut_down, daemon=True).start())
        self._coordinator = ParentPipe(self._shut_down)
        _point_output_at(Path(os.devnull))

    def serve(self) -> None:
        while not self._stop.is_set() and (job := self._coordinator.requests.get()):
            self._coordinator.send(self._do(job))
        _exit()

    def _shut_down(self) -> None:
        self._stop.set()
        if self._training:
            time.sleep(GRACE_SECONDS)
        _exit()

    def _do(self, pickled: bytes) -> Any:
        if self._gets_modules:
            importlib.invalidate_caches()
        earlier = self._memory.so_far()
        try:
            job = pickle.loads(pickled)
            return self._advance(job, earlier) if isinstance(job, AdvanceJob) else self._call(job)
        except InputError as error:
            return error
        except (Exception, SystemExit) as error:
            return InputError(one_line(error) + users_frames(error))

    def _call(self, job: CallJob) -> Any:
        with _output_to(job.log or Path(os.devnull)):
            if job.log is not None:
                import_libraries()
                self._coordinator.send(Ready())
            return pickle.loads(job.call)()

    def _advance(self, job: AdvanceJob, earlier: Reads) -> Any:
        if not self._memory.suits(job.spec, earlier):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            _exit(SPENT)
        import_libraries()
        import torch

        from rlathlon.training.advance import advance
        from rlathlon.training.attempt import Control
        from rlathlon.training.persistence.warm_runs import WarmRuns

        if self._warm_runs is None and not self._gets_modules:  # on a cluster, a paused run may go on anywhere
            self._warm_runs = WarmRuns()
        if job.gpu is not None:
            torch.cuda.set_device(job.gpu)
        folder = RunFolder(job.folder)
        folder.path.mkdir(parents=True, exist_ok=True)
        self._training = True
        try:
            with _output_to(folder.log):
                control = Control(self._coordinator.send, self._stop, job.until, earlier)
                return advance(job.spec, folder, control, self._warm_runs)
        finally:
            self._training = False
            self._memory.remember(job.spec)


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    _point_output_at(path)
    try:
        yield
    finally:
        _point_output_at(Path(os.devnull))


def _point_output_at(path: Path) -> None:
    with suppress(OSError):  # a full disk
        sys.stdout.flush()
        sys.stderr.flush()
    with path.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
