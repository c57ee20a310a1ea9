"""The coordinator's handle on one worker."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path

import cloudpickle

from rlathlon.common.subprocesses import Inbox, PipedProcess, import_path, python_command
from rlathlon.execution.jobs import Job
from rlathlon.execution.process_group import STACK_SIGNAL, apart, kill_worker
from rlathlon.execution.worker import main


class WorkerProcess(PipedProcess):
    def __init__(
        self,
        answers: Inbox,
        search_folder: Path | None,
        *,
        shadows: bool = False,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """`shadows`: the modules in `search_folder` come before all others, and more may arrive there."""
        self.job: Job | None = None
        self.silence = 0.0  # seconds since it last answered
        self.has_answered = self.has_hung = False  # during this job
        self._ending = threading.Lock()
        lifeline, self._lifeline = os.pipe()
        path = import_path()
        if search_folder is not None:
            path.insert(0 if shadows else len(path), str(search_folder))
        variables = {"PYTHONHASHSEED": "0", **(variables or {})}  # a set's order must not differ between workers
        super().__init__(python_command(main, lifeline, shadows, path=path), answers, variables, **apart(lifeline))
        os.close(lifeline)

    def give(self, job: Job) -> None:
        self.job, self.silence, self.has_answered = job, 0.0, False
        self.send(cloudpickle.dumps(job))

    def end_as_hung(self) -> None:
        self.has_hung = True
        if STACK_SIGNAL is not None:
            self.process.send_signal(STACK_SIGNAL)
            self.wait(0.5)
        self.kill()

    def kill(self) -> None:
        """With every process that it has started."""
        with self._ending:
            if self._lifeline >= 0:
                kill_worker(self.process)
                os.close(self._lifeline)
                self._lifeline = -1
