"""Advances runs on local worker processes, and answers with a stream of events."""

import os
import queue
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from rlathlon.common.errors import InputError
from rlathlon.suites.worker import GRACE_SECONDS, AdvanceJob, CallJob
from rlathlon.suites.worker_process import Exit, WorkerProcess
from rlathlon.tracking.run_folder import LeaseHeldError
from rlathlon.tracking.store import Store
from rlathlon.training.spec import Event, RunSpec

_RETRY_SECONDS = 2.0


def available_cores() -> int:
    """Those that this process may use, which under a scheduler are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Executor:
    """Workers start when they are needed and are reused. Leaving the `with` block has their runs save and stop."""

    def __init__(self, store: Store, cores: int | None = None, search_folder: Path | None = None) -> None:
        self.cores = cores or available_cores()
        self._store, self._search_folder = store, search_folder
        self._workers: list[WorkerProcess] = []
        self._answers: queue.SimpleQueue[tuple[WorkerProcess, Any]] = queue.SimpleQueue()
        self._waiting: deque[AdvanceJob] = deque()
        self._not_before: dict[str, float] = {}  # for runs that another command holds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        workers, self._workers = self._workers, []
        deadline = time.monotonic() + GRACE_SECONDS + 1
        try:
            for worker in workers:
                worker.ask_to_stop()
            for worker in workers:
                worker.wait(max(0, deadline - time.monotonic()))
        finally:  # also on a second Ctrl-C
            for worker in workers:
                worker.kill()

    def call(self, function: str, *arguments: Any) -> Any:
        """Call `module:function` in a worker, while no run is under way. Any failure is an InputError."""
        self._idle_worker().give(CallJob(function, arguments))
        while True:
            worker, answer = self._answers.get()
            job = self._release(worker, answer)
            if job is not None and isinstance(answer, Exit):
                raise InputError(f"{answer} while this was being checked.")
            if isinstance(answer, InputError):
                raise answer
            if job is not None:
                return answer

    def advance(self, spec: RunSpec, until: int | None = None) -> None:
        """Queue the run, to its end or to the first update at or past step `until`. `events()` does the work."""
        self._waiting.append(AdvanceJob(spec, self._store.run(spec.id).path, until))

    def events(self) -> Iterator[Event]:
        """Until nothing is queued or under way. More may be queued meanwhile."""
        while self._waiting or self._under_way():
            yield from self._start_what_fits()
            try:
                worker, answer = self._answers.get(timeout=_RETRY_SECONDS if self._waiting or self._under_way() else 0)
            except queue.Empty:
                continue
            if isinstance(answer, Event) and not answer.is_last:
                yield answer
            elif isinstance(job := self._release(worker, answer), AdvanceJob):
                yield self._conclude(job, answer)

    def _under_way(self) -> list[AdvanceJob]:
        return [worker.job for worker in self._workers if isinstance(worker.job, AdvanceJob)]

    def _idle_worker(self) -> WorkerProcess:
        if all(worker.job is not None for worker in self._workers):
            self._workers.append(WorkerProcess(self._answers, self._search_folder))
        return next(worker for worker in self._workers if worker.job is None)

    def _release(self, worker: WorkerProcess, answer: object) -> AdvanceJob | CallJob | None:
        job, worker.job = worker.job, None
        if isinstance(answer, Exit) and worker in self._workers:
            worker.ask_to_stop()
            self._workers.remove(worker)
        return job

    def _start_what_fits(self) -> Iterator[Event]:
        """In the order queued. A run that wants more cores than there are gets them all."""
        free = self.cores - sum(min(job.spec.cores, self.cores) for job in self._under_way())
        passed_over: list[AdvanceJob] = []
        while self._waiting and min(self._waiting[0].spec.cores, self.cores) <= free:
            job = self._waiting.popleft()
            missing = [run_id for run_id in job.spec.needs if not self._store.run(run_id).final.model.exists()]
            coming = (
                {other.spec.id for other in (*self._waiting, *passed_over, *self._under_way())} if missing else set()
            )
            if lost := [run_id for run_id in missing if run_id not in coming]:
                yield self._fail(job, f"it needs run {lost[0]}, which is not done")
            elif missing or time.monotonic() < self._not_before.get(job.spec.id, 0):
                passed_over.append(job)
            else:
                self._idle_worker().give(job)
                free -= min(job.spec.cores, self.cores)
        self._waiting.extendleft(reversed(passed_over))

    def _conclude(self, job: AdvanceJob, answer: object) -> Event:
        if answer == Exit(0):  # it was told to stop, and had no time to say so
            return Event(job.spec.id, "paused", self._store.run(job.spec.id).written_status().steps)
        if not isinstance(answer, Event):
            return self._fail(job, str(answer))
        if answer.kind == "busy":
            self._not_before[job.spec.id] = time.monotonic() + _RETRY_SECONDS
            self._waiting.append(job)
        return answer

    def _fail(self, job: AdvanceJob, cause: str) -> Event:
        """Record a failure that the worker could not."""
        folder = self._store.run(job.spec.id)
        status = folder.written_status()
        status.state, status.error, status.ended = "failed", cause, time.time()
        with suppress(LeaseHeldError, OSError), folder.lease():
            folder.write_status(status)
        return Event(job.spec.id, "failed", status.steps, message=cause)
