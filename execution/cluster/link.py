"""The coordinator's thread for one Dask worker."""

import platform
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import cloudpickle

from rlathlon.common.errors import one_line
from rlathlon.execution.cluster import agent
from rlathlon.execution.cluster.copying import Piece, pieces_of, take
from rlathlon.execution.cluster.fitness import Fitness, differences, examine, task_key, versions
from rlathlon.execution.cluster.messages import Host, Order, Reply, Request, Usage
from rlathlon.execution.cluster.remote_job import Lost, RemoteJob
from rlathlon.execution.cluster.shipping import Files, Packer, name_there, own_files, spec_there, task_there
from rlathlon.execution.jobs import AdvanceJob, CallJob
from rlathlon.training.events import Event, Failure
from rlathlon.training.spec import RunSpec

_IDLE_SECONDS, _SECONDS_FOR_THE_NEXT_JOB = 2.0, 0.25


@dataclass
class SharedByLinks:
    client: Any
    owner: str
    packer: Packer
    examples: list[RunSpec]  # one for each task
    silence: float  # seconds after which each side gives the other up
    changed: Callable[[], None]
    pace: float = 1.0  # seconds between two questions to a busy worker


class Link:
    """Once `cause` is set it is of no more use. A worker that comes back gets a new one."""

    def __init__(self, address: str, shared: SharedByLinks) -> None:
        self.address, self._shared, self._token = address, shared, uuid.uuid4().hex
        self.host = Host(address, 0, 0, 0, "")
        self.fitness: Fitness | None = None
        self.cause: str | None = None
        self.others, self.wake = Usage(), threading.Event()
        self._jobs: dict[int, RemoteJob] = {}
        self._unsent: deque[RemoteJob] = deque()
        self._sent_files: set[str] = set()
        self._asked_at: float | None = None
        self._lock = threading.Lock()
        self.thread = threading.Thread(target=self._serve, name=f"link to {address}", daemon=True)
        self.thread.start()

    def __str__(self) -> str:
        return f"worker {self.address}" + ("" if self.host.name == self.address else f" ({self.host.name})")

    def usage(self) -> Usage:
        own = (job.usage for job in list(self._jobs.values()) if not job.is_over.is_set())
        return Usage(*map(sum, zip(self.others, *own, strict=True)))

    def is_silent(self) -> bool:
        return (asked_at := self._asked_at) is not None and time.monotonic() - asked_at > self._shared.silence

    def give(self, job: RemoteJob) -> None:
        with self._lock:
            self._jobs[job.number] = job
            self._unsent.append(job)
        if self.cause is not None:
            self.cut(self.cause)
        self.wake.set()

    def cut(self, cause: str) -> None:
        with self._lock:
            self.cause, jobs = self.cause or cause, list(self._jobs.values())
        for job in jobs:
            job.end(Lost(f"{self} was lost ({self.cause})"))
        self.wake.set()

    def _serve(self) -> None:
        try:
            self.fitness = self._examine()
            self._shared.changed()
            while self.cause is None and self.fitness.problem is None:
                self._take_turn()
        except Exception as error:
            self.cut(one_line(error, 200))
            self._shared.changed()
        if self.host.folder:
            with suppress(Exception):
                self._ask(agent.dismiss, self._token)

    def _ask(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._asked_at = time.monotonic()
        try:
            return self._shared.client.run(function, *arguments, workers=[self.address])[self.address]
        finally:
            self._asked_at = None

    def _examine(self) -> Fitness:
        """It begins with functions of the standard library, which any worker has."""
        try:
            theirs = {"python": self._ask(platform.python_version).rpartition(".")[0]}
            theirs["rlathlon"] = self._ask(metadata.version, "rlathlon")
        except metadata.PackageNotFoundError:
            return Fitness("it lacks rlathlon. Install it there")
        if different := differences(theirs, {name: versions()[name] for name in theirs}):
            return Fitness(f"it has {different}. Install the same versions on both")
        try:
            self.host = self._ask(agent.welcome, self._token, self._shared.owner, self._shared.silence)
        except (ImportError, AttributeError, TypeError, PermissionError) as error:
            return Fitness(f"rlathlon does not start there ({one_line(error)}). Install the same version on both")

        tasks, files = {}, Files()
        for spec in self._shared.examples:
            tasks[task_key(spec.task)] = task_there(spec.task, Path(self.host.folder)), spec.setup.protocol["versions"]
            files |= self._shared.packer.shared_files(spec, None)
        job = CallJob.of(partial(examine, versions(), tasks, self.host.gpus > 0))
        order = Order(-1, cloudpickle.dumps(job), Usage(gpus=min(self.host.gpus, 1)), None)
        reply = self._send(self._pieces(self._unsent_among(files)), order)
        while not (reply.news and reply.news[0].is_last):
            reply = self._exchange(Request(wait=self._shared.pace))
        answer = reply.news[0].answers[-1]
        return answer if isinstance(answer, Fitness) else Fitness(f"its check failed ({answer}). Run `rlathlon doctor`")

    def _take_turn(self) -> None:
        self.wake.clear()
        if self._unsent:
            self._start(self._unsent.popleft())
        elif self._jobs:
            self._exchange(Request(wait=self._shared.pace))
        elif not self.wake.wait(min(_IDLE_SECONDS * self._shared.pace, self._shared.silence / 4)):
            self._exchange(Request())

    def _start(self, job: RemoteJob) -> None:
        spec, root = job.order.spec, Path(self.host.folder)
        try:
            if job.must_stop:
                job.end(Event(spec.id, "paused", job.folder.saved_steps()))
            if not job.begin():
                del self._jobs[job.number]
                return
            files = self._unsent_among(self._shared.packer.shared_files(spec, job.folder.path.parent))
        except OSError as error:
            self._jobs.pop(job.number).end(Failure.of(error))
            return
        # Under another name, because a run that learns from this one may get its copy while this one is being scored.
        own = own_files(job.folder, place := f"{name_there(job.folder.path)}.running")
        moved = AdvanceJob(spec_there(spec, root), root / place, job.order.until)
        self._send(self._pieces(files | own), Order(job.number, cloudpickle.dumps(moved), job.usage, place), job)
        if not job.is_over.is_set():
            key = "rlathlon", f"{self._token}-{job.number}"
            task = self._shared.client.submit(agent.occupy, self._token, job.number, key=key, workers=[self.address])
            job.cleanup.callback(task.release)

    def _unsent_among(self, files: Files) -> Files:
        unsent = {name: path for name, path in files.items() if name not in self._sent_files}
        self._sent_files.update(unsent)
        return unsent

    def _pieces(self, files: Files) -> Iterator[Piece]:
        for name, path in files.items():
            with suppress(FileNotFoundError), path.open("rb") as file:  # such as the checkpoints of a run that ends
                yield from pieces_of(name, file)

    def _send(self, pieces: Iterator[Piece], order: Order, job: RemoteJob | None = None) -> Reply:
        while True:
            taken, is_all = take(pieces)
            reply = self._exchange(Request(taken, [order] if is_all else []))
            if is_all:
                return reply
            if job is not None:
                job.show_life()

    def _exchange(self, request: Request) -> Reply:
        jobs = list(self._jobs.values())
        request.hung, request.stop = [job.number for job in jobs if job.has_hung], any(job.must_stop for job in jobs)
        reply: Reply | None = None if self.cause else self._ask(agent.exchange, self._token, request)
        if reply is None:
            raise ConnectionError("it had considered this command lost")
        if reply.others != self.others:
            self.others = reply.others
            self._shared.changed()
        for news in reply.news:
            if job := self._jobs.get(news.number):
                try:
                    job.hear(news)
                except OSError as error:
                    job.end_as_hung()
                    job.end(Failure.of(error))
                if news.is_last:
                    del self._jobs[news.number]
        if self._jobs and not self._unsent and any(news.is_last for news in reply.news):
            self.wake.wait(_SECONDS_FOR_THE_NEXT_JOB)  # else it would wait until the next question is answered
        return reply
