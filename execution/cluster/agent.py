"""The part that runs inside a Dask worker. `client.run` calls these functions, and passes `dask_worker`.

They are coroutines that leave the work to threads, because the worker's event loop must go on.
"""

import asyncio
import logging
import os
import queue
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from rlathlon.common.resources import available_memory
from rlathlon.common.subprocesses import Exit, Inbox
from rlathlon.execution.cluster.copying import Follower, Piece, Receiver, take
from rlathlon.execution.cluster.gpus import VISIBLE_GPUS, claim_gpus, gpus_offered
from rlathlon.execution.cluster.messages import FILES, MODULES, Host, News, Order, Reply, Request, Usage
from rlathlon.execution.worker_process import WorkerProcess
from rlathlon.training.events import Event

_PRESUMED_DEAD_SECONDS = 3.0  # of silence, once the same user is back with the same store

_guests: "WeakKeyDictionary[Any, dict[str, _Guest]]" = WeakKeyDictionary()


async def welcome(token: str, owner: str, silence: float, dask_worker: Any) -> Host:
    logging.getLogger("distributed.worker").addFilter(_is_no_routine_question)
    guests = _guests.setdefault(dask_worker, {})
    for other in list(guests.values()):
        if other.owner == owner and time.monotonic() - other.heard_at > _PRESUMED_DEAD_SECONDS:
            await asyncio.to_thread(other.leave)
    folder = Path(tempfile.mkdtemp(prefix="rlathlon-", dir=dask_worker.local_directory))
    gpus = await asyncio.to_thread(claim_gpus, dask_worker)
    guests[token] = _Guest(token, owner, silence, folder, gpus, guests)
    memory = dask_worker.memory_manager.memory_limit or available_memory()
    lacking = gpus_offered(dask_worker) - len(gpus)
    return Host(str(dask_worker.name), dask_worker.state.nthreads, len(gpus), memory, str(folder), lacking)


async def exchange(token: str, request: Request, dask_worker: Any) -> Reply | None:
    """None if the guest was silent for too long, and has been turned out."""
    guest = _guests.get(dask_worker, {}).get(token)
    return None if guest is None else await asyncio.to_thread(guest.exchange, request)


async def dismiss(token: str, dask_worker: Any) -> None:
    if guest := _guests.get(dask_worker, {}).get(token):
        await asyncio.to_thread(guest.leave)


def occupy(token: str, number: int) -> None:
    """A Dask task that lasts as long as a run, so that Dask does not take the worker for idle."""
    for guests in list(_guests.values()):
        if (guest := guests.get(token)) and (job := guest.jobs.get(number)):
            job.is_over.wait()


def _is_no_routine_question(record: logging.LogRecord) -> bool:
    """Dask would log a line for each, every second."""
    return record.args != (exchange.__name__,)


@dataclass(eq=False)
class _Job:
    order: Order
    process: WorkerProcess
    gpu: str
    follower: Follower | None
    answers: list[Any] = field(default_factory=list)
    ending: list[Any] = field(default_factory=list)  # the last answer, which waits for the files
    changes: Iterator[Piece] | None = None
    has_last_changes: bool = False
    is_over: threading.Event = field(default_factory=threading.Event)

    def hear(self, answer: Any) -> None:
        if not isinstance(answer, Event) or answer.is_last:
            self.ending = self.ending or [answer]
        elif answer.kind != "alive" or not self.answers:
            is_outdated = self.answers and self.answers[-1].kind in ("alive", "progress") and answer.kind == "progress"
            if is_outdated:
                self.answers.pop()
            self.answers.append(answer)

    def news(self) -> News:
        if self.changes is None:
            self.changes = self.follower.changes() if self.follower else iter(())
            self.has_last_changes = bool(self.ending)
        pieces, is_all = take(self.changes)
        if is_all:
            self.changes = None
        is_last, answers, self.answers = is_all and self.has_last_changes, self.answers, []
        return News(self.order.number, pieces, answers + self.ending if is_last else answers, is_last)


class _Guest:
    """One coordinator's folder and worker processes. They go when it leaves, or is silent for `silence` seconds."""

    def __init__(
        self, token: str, owner: str, silence: float, folder: Path, gpus: list[str], guests: "dict[str, _Guest]"
    ) -> None:
        self.owner, self.heard_at, self.jobs = owner, time.monotonic(), dict[int, _Job]()
        self._token, self._folder, self._gpus, self._guests = token, folder, gpus, guests
        self._receiver, self._lock, self._has_left = Receiver(folder), threading.Lock(), threading.Event()
        self._answers: Inbox = queue.SimpleQueue()
        self._processes: dict[WorkerProcess, str] = {}  # with the GPUs that each one sees
        threading.Thread(target=self._watch, args=(silence,), daemon=True).start()

    def exchange(self, request: Request) -> Reply | None:
        with self._lock:
            if self._has_left.is_set():
                return None
            self.heard_at = time.monotonic() + request.wait
            for piece in request.pieces:
                self._receiver.receive(piece)
            for order in request.orders:
                self._start(order)
            for number in self.jobs.keys() & request.hung:
                self.jobs[number].process.end_as_hung()
            for process in self._processes if request.stop else ():
                process.ask_to_stop()
            self._listen(time.monotonic() + request.wait)
            news = [job.news() for job in self.jobs.values()]
            for each in news:
                if each.is_last:
                    self._clear(self.jobs.pop(each.number))
            self.heard_at = time.monotonic()
            others = [job.order.usage for job in self._all_jobs() if job not in self.jobs.values()]
            return Reply(news, Usage(*map(sum, zip(*others, strict=True))))

    def leave(self) -> None:
        with self._lock:
            self._has_left.set()
            self._guests.pop(self._token, None)
            for process in self._processes:
                process.kill()
            while self.jobs:
                self._clear(self.jobs.popitem()[1])
            self._receiver.close()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _watch(self, silence: float) -> None:
        while not self._has_left.wait(silence / 10):
            if time.monotonic() - self.heard_at > silence:
                self.leave()

    def _all_jobs(self) -> list[_Job]:
        return [job for guest in list(self._guests.values()) for job in list(guest.jobs.values())]

    def _start(self, order: Order) -> None:
        in_use = [job.gpu for job in self._all_jobs()]
        gpu = min(self._gpus, key=in_use.count, default="") if order.usage.gpus else ""
        busy = [job.process for job in self.jobs.values()]
        idle = (each for each, seen in self._processes.items() if seen == gpu and each not in busy)
        process = next((each for each in idle if not each.has_ended()), None)
        if process is None:
            process = WorkerProcess(self._answers, self._folder / MODULES, shadows=True, variables={VISIBLE_GPUS: gpu})
            self._processes[process] = gpu
        follower = None if order.folder is None else Follower(self._folder / order.folder, self._without_own_paths)
        self.jobs[order.number] = _Job(order, process, gpu, follower)
        process.send(order.job)

    def _without_own_paths(self, content: bytes) -> bytes:
        return content.replace(os.fsencode(self._folder / FILES), b"")

    def _listen(self, deadline: float) -> None:
        for process in self._processes:
            if process.has_ended():  # a process that it forked may hold its pipe open
                process.kill()
        with suppress(queue.Empty):
            while True:
                is_urgent = any(job.ending or job.changes for job in self.jobs.values())
                process, answer = self._answers.get(timeout=0 if is_urgent else max(0, deadline - time.monotonic()))
                for job in self.jobs.values():
                    if job.process is process and not job.ending:
                        job.hear(answer)
                if isinstance(answer, Exit):
                    process.ask_to_stop()
                    del self._processes[process]

    def _clear(self, job: _Job) -> None:
        job.is_over.set()
        if job.follower is not None and job.order.folder is not None:
            job.follower.close()
            shutil.rmtree(self._folder / job.order.folder, ignore_errors=True)
