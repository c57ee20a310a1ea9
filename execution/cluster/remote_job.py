"""The coordinator's handle on a job that an agent does."""

import itertools
import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass

from rlathlon.common.files import remove_partial_files
from rlathlon.common.subprocesses import Inbox
from rlathlon.execution.cluster.copying import Receiver
from rlathlon.execution.cluster.messages import News, Usage
from rlathlon.execution.jobs import AdvanceJob, Job
from rlathlon.tracking.run_folder import LeaseHeldError, RunFolder
from rlathlon.training.events import Event

_numbers = itertools.count()


@dataclass(frozen=True)
class Lost:
    """The last answer of a job whose Dask worker has gone."""

    cause: str


class RemoteJob:
    """A `Worker` for one run. It holds the run's lease, and once it has ended it writes nothing, whatever arrives."""

    def __init__(self, job: AdvanceJob, usage: Usage, answers: Inbox, wake: threading.Event) -> None:
        self.job: Job | None = job
        self.order, self.usage, self.number, self.folder = job, usage, next(_numbers), RunFolder(job.folder)
        self.silence, self.has_answered, self.has_hung, self.must_stop = 0.0, False, False, False
        self.is_over, self.cleanup = threading.Event(), ExitStack()
        self._answers, self._wake, self._lock = answers, wake, threading.RLock()
        self._receiver = Receiver(job.folder)

    def begin(self) -> bool:
        """False if there is nothing to begin."""
        with self._lock:
            if self.is_over.is_set():
                return False
            try:
                self.cleanup.enter_context(self.folder.lease())
            except LeaseHeldError:
                self.end(Event(self.order.spec.id, "busy", self.folder.written_status().steps))
                return False
            self.cleanup.enter_context(closing(self._receiver))
            remove_partial_files(self.folder.path)
            return True

    def hear(self, news: News) -> None:
        """Raises OSError if the store cannot be written."""
        with self._lock:
            if self.is_over.is_set():
                return
            for piece in news.pieces:
                self._receiver.receive(piece)
            for answer in news.answers[: -1 if news.is_last else None]:
                self._answers.put((self, answer))
            if news.is_last:
                self.end(news.answers[-1])
            elif news.pieces and not news.answers and any(piece.kind == "part" for piece in news.pieces):
                self.show_life()

    def show_life(self) -> None:
        """While its files are on their way, it has not hung."""
        self._answers.put((self, Event(self.order.spec.id, "alive")))

    def end(self, answer: object) -> None:
        with self._lock:
            if not self.is_over.is_set():
                self.is_over.set()
                self.cleanup.close()
                self._answers.put((self, answer))

    def has_ended(self) -> bool:
        return False

    def end_as_hung(self) -> None:
        self.has_hung = True
        self._wake.set()

    def ask_to_stop(self) -> None:
        self.must_stop = True
        self._wake.set()

    def wait(self, seconds: float) -> None:
        self.is_over.wait(seconds)

    def kill(self) -> None:
        self.end(Lost("it was stopped"))
