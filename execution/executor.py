"""Advances runs on local worker processes, and answers with a stream of events."""

import dataclasses
import queue
import tempfile
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Protocol, Self

from rlathlon.adapters.abilities import servers_of
from rlathlon.common.errors import InputError, InputsChangedError
from rlathlon.common.inputs.footprint import Footprint
from rlathlon.common.masking import masked_text
from rlathlon.common.resources import available_cores, available_memory
from rlathlon.common.subprocesses import Exit, Inbox
from rlathlon.execution.jobs import SPENT, STOPPED, AdvanceJob, CallJob, InWorker, Job, Ready, remote_calls
from rlathlon.execution.worker_process import WorkerProcess
from rlathlon.tracking.run_folder import LeaseHeldError
from rlathlon.tracking.store import Store
from rlathlon.training.events import Event, Failure
from rlathlon.training.spec import GRACE_SECONDS, Patience, RunSpec

_POLL_SECONDS, _BUSY_SECONDS = 1.0, 2.0
# Before its first event a run imports and compiles, which no short timeout should count.
_START_SECONDS = 600.0
_LEAST_CALL_SECONDS = 20.0  # a simulator's first start may compile too
_MOST_FRAMES = 6


class Worker(Protocol):
    """A `WorkerProcess`, or what stands for one on another machine."""

    job: Job | None
    silence: float
    has_answered: bool
    has_hung: bool

    def has_ended(self) -> bool: ...

    def end_as_hung(self) -> None: ...

    def ask_to_stop(self) -> None: ...

    def wait(self, seconds: float) -> None: ...

    def kill(self) -> None: ...


class Executor:
    """Workers start when they are needed and are reused. Leaving the `with` block has their runs save and stop."""

    _seconds_to_stop = GRACE_SECONDS + 0.5

    def __init__(self, store: Store, cores: int | None = None, search_folder: Path | None = None) -> None:
        self.cores = cores or available_cores()
        self._store, self._search_folder = store, search_folder
        self._workers: list[Worker] = []
        self._answers: Inbox = queue.SimpleQueue()
        self._unread: deque[tuple[Worker, Any]] = deque()  # answers that came during a call
        self._waiting: deque[AdvanceJob] = deque()
        self._not_before: dict[str, float] = {}  # for runs that another command holds
        self._setbacks: dict[tuple[str, str], tuple[int, int]] = {}  # the saved steps, and the count since those
        self.call_timeout = Patience.timeout
        self._gpus = 0  # counted only if a run may take one
        self._met = Footprint()  # the user's files, as the runs that have ended have read them
        self._paused_in: dict[str, Worker] = {}  # by run id. That worker may still have the run in memory
        self._call_log: Path | None = None
        self._cleanup = ExitStack()
        self._memory, self._watched_at = available_memory(), time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        workers, self._workers = self._workers, []
        deadline = time.monotonic() + self._seconds_to_stop
        try:
            for worker in workers:
                worker.ask_to_stop()
            for worker in workers:
                worker.wait(max(0, deadline - time.monotonic()))
        finally:  # also on a second Ctrl-C
            for worker in workers:
                worker.kill()
            self._call_log = None
            self._cleanup.close()

    def prepare(self, specs: Iterable[RunSpec], *, wait: bool = True) -> None:
        """Get ready for runs like these. Raises InputError if this machine lacks the device of one."""
        devices = {spec.device for spec in specs} - {"cpu"}
        if problems := list(filter(None, map(self.in_worker().device_problem, devices))):
            raise InputError(*(f"params.device: {problem}" for problem in problems))
        self._gpus = self.in_worker().gpu_count() if devices else 0

    def in_worker(self, timeout: float = 0.0) -> InWorker:
        """Its calls happen in an idle worker, or in a new one. Each may take `timeout`, or else `call_timeout`."""
        return remote_calls(partial(self._call, timeout=timeout))

    def _call(self, call: Callable[[], object], timeout: float) -> Any:
        seconds = max(timeout, self.call_timeout, _LEAST_CALL_SECONDS)
        if self._call_log is None:  # one for all, because a plan makes thousands of calls
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            self._call_log = Path(folder, "log.txt")
        self._call_log.parent.mkdir(mode=0o700, exist_ok=True)  # a cleaner of /tmp may take it during a long study
        if (log := self._call_log).exists() and log.stat().st_size:
            log.write_bytes(b"")
        for _ in range(1 + Patience.retries):
            worker = self._idle_worker()
            worker.give(CallJob.of(call, log))
            answer = self._answer_from(worker, seconds)
            self._release(worker, answer)
            if isinstance(answer, InputError):
                raise answer
            if not isinstance(answer, Exit):
                return answer
            if worker.has_hung:
                problem = f"it hung for {seconds:g} s as it was checked. Mend it, or raise `timeout`."
                raise InputError(problem + _stack(log))
        raise InputError(f"the worker process {answer} while this was being checked.{_stack(log)}")

    def _answer_from(self, worker: Worker, seconds: float) -> Any:
        left = _START_SECONDS
        while True:
            began, sender, answer = time.monotonic(), None, None
            with suppress(queue.Empty):
                sender, answer = self._answers.get(timeout=_POLL_SECONDS)
            left -= min(time.monotonic() - began, 2 * _POLL_SECONDS)  # this command may have been suspended
            if sender is worker and not isinstance(answer, Ready):
                return answer
            if sender is worker:
                left = seconds
            elif sender is not None:
                self._unread.append((sender, answer))
            if left <= 0 and not worker.has_hung:
                worker.end_as_hung()

    def has_room(self) -> bool:
        """Whether a core would be left over if all that is queued were started."""
        return self._free_cores() > len(self._waiting)

    def cancel(self, run_ids: Collection[str]) -> list[str]:
        """Take them out of the queue. Returns those that were in it."""
        cancelled = [job.spec.id for job in self._waiting if job.spec.id in run_ids]
        self._waiting = deque(job for job in self._waiting if job.spec.id not in run_ids)
        return cancelled

    def advance(self, spec: RunSpec, until: int | None = None) -> None:
        """Queue the run, to its end or to the first update at or past step `until`. `events()` does the work."""
        self._waiting.append(AdvanceJob(spec, self._store.run(spec.id).path, until))

    def events(self) -> Iterator[Event]:
        """Until nothing is queued or under way. More may be queued meanwhile."""
        while self._waiting or self._under_way():
            yield from self._start_what_fits()
            try:
                wait = _POLL_SECONDS if self._waiting or self._under_way() else 0
                worker, answer = self._unread.popleft() if self._unread else self._answers.get(timeout=wait)
            except queue.Empty:
                self._end_what_hangs()
                continue
            self._end_what_hangs(except_for=worker)
            if isinstance(answer, Event) and not answer.is_last:
                if answer.kind != "alive":
                    yield answer
            elif isinstance(job := self._release(worker, answer), AdvanceJob):
                if answer == Exit(SPENT):
                    self._waiting.appendleft(job)
                else:
                    self._met = self._store.run(job.spec.id).footprint().without_options() | self._met
                    yield self._conclude(job, answer, worker)

    def run_ids_under_way(self) -> list[str]:
        return [job.spec.id for job in self._under_way()]

    def _end_what_hangs(self, except_for: Worker | None = None) -> None:
        now = time.monotonic()
        # Time in which this process did not listen, such as after Ctrl-Z, is not held against the workers.
        elapsed, self._watched_at = min(now - self._watched_at, 2 * _POLL_SECONDS), now
        for worker in self._workers:
            if worker is except_for:
                worker.silence, worker.has_answered = 0.0, True
            elif worker.has_ended():  # a process that it forked may hold its pipe open
                worker.kill()
            elif isinstance(worker.job, AdvanceJob) and not worker.has_hung:
                worker.silence += elapsed
                if worker.silence > max(worker.job.spec.patience.timeout, 0 if worker.has_answered else _START_SECONDS):
                    worker.end_as_hung()

    def _under_way(self) -> list[AdvanceJob]:
        return [worker.job for worker in self._workers if isinstance(worker.job, AdvanceJob)]

    def _free_cores(self) -> int:
        return self.cores - sum(min(job.spec.cores_taken, self.cores) for job in self._under_way())

    def _lacks_servers(self, spec: RunSpec) -> bool:
        if not (servers := set(servers_of(spec.task))):
            return False
        rivals = [job.spec for job in self._under_way() if servers.intersection(servers_of(job.spec.task))]
        return bool(rivals) and sum(each.servers_taken for each in (spec, *rivals)) > len(servers)

    def _idle_worker(self, preferred: Worker | None = None) -> WorkerProcess:
        for worker in sorted(self._workers, key=lambda worker: worker is not preferred):
            if worker.job is None and isinstance(worker, WorkerProcess) and not worker.has_ended():
                return worker
        self._workers.append(new := WorkerProcess(self._answers, self._search_folder))
        return new

    def _release(self, worker: Worker, answer: object) -> Job | None:
        job, worker.job = worker.job, None
        if isinstance(answer, Exit) and worker in self._workers:
            worker.ask_to_stop()
            self._workers.remove(worker)
        return job

    def _start_what_fits(self) -> Iterator[Event]:
        """In the order queued, but first the runs that were paused in a worker that is idle now."""
        if self._paused_in and self._free_cores() > 0:
            self._waiting = deque(sorted(self._waiting, key=lambda job: not self._has_own_idle_worker(job)))
        passed_over: list[AdvanceJob] = []
        while self._waiting and not self._must_wait(self._waiting[0].spec):
            job = self._waiting.popleft()
            missing = [run_id for run_id in job.spec.needs if not self._store.run(run_id).final.model.exists()]
            coming = (
                {other.spec.id for other in (*self._waiting, *passed_over, *self._under_way())} if missing else set()
            )
            if lost := [run_id for run_id in missing if run_id not in coming]:
                yield self._fail(job, Failure(f"it needs run {lost[0]}, which is not done"))
            elif missing or self._is_held_up(job.spec) or not self._start(self._knowing_what_was_met(job)):
                passed_over.append(job)
        self._waiting.extendleft(reversed(passed_over))

    def _has_own_idle_worker(self, job: AdvanceJob) -> bool:
        return (worker := self._paused_in.get(job.spec.id)) is not None and worker.job is None

    def _is_held_up(self, spec: RunSpec) -> bool:
        return time.monotonic() < self._not_before.get(spec.id, 0) or self._lacks_servers(spec)

    def _must_wait(self, spec: RunSpec) -> bool:
        """For cores or memory, and all behind it too. A run that wants more cores than there are gets them all."""
        replays = [job.spec.replay_bytes for job in self._under_way()]
        lacks_memory = bool(replays) and sum(replays) + spec.replay_bytes > self._memory
        return lacks_memory or min(spec.cores_taken, self.cores) > self._free_cores()

    def _start(self, job: AdvanceJob) -> bool:
        """False if there is no place for this one just now."""
        if self._gpus and (job.spec.needs_gpu or job.spec.device == "auto"):
            number = job.spec.device.partition(":")[2]
            taken = {other.gpu for other in self._under_way()}
            if not (free := [gpu for gpu in ([int(number)] if number else range(self._gpus)) if gpu not in taken]):
                return False
            job = dataclasses.replace(job, gpu=free[0])
        self._idle_worker(self._paused_in.pop(job.spec.id, None)).give(job)
        return True

    def _knowing_what_was_met(self, job: AdvanceJob) -> AdvanceJob:
        """So that no run reads a file otherwise than one before it did."""
        if not self._met:
            return job
        inputs = dataclasses.replace(job.spec.inputs, elsewhere=self._met)
        return dataclasses.replace(job, spec=dataclasses.replace(job.spec, inputs=inputs))

    def _conclude(self, job: AdvanceJob, answer: object, worker: Worker) -> Event:
        if answer == Exit(STOPPED):  # and it had no time to say so
            return Event(job.spec.id, "paused", self._store.run(job.spec.id).saved_steps())
        if isinstance(answer, Exit):
            hang = f"it made no progress for {job.spec.patience.timeout:g} s, the suite's `timeout`"
            return self._retry(job, hang if worker.has_hung else f"the worker process {answer}")
        if isinstance(answer, Failure):
            return self._fail(job, answer)
        if not isinstance(answer, Event):
            if file := job.spec.inputs.changed():  # a module that is half edited does not import
                return self._fail(job, Failure.of(InputsChangedError(file)))
            return self._fail(job, Failure(masked_text(str(answer), job.spec.secrets)))
        if answer.kind == "paused" and isinstance(worker, WorkerProcess):
            self._paused_in[job.spec.id] = worker
        if answer.kind == "busy":
            self._not_before[job.spec.id] = time.monotonic() + _BUSY_SECONDS
            self._waiting.append(job)
        return answer

    def _count_setback(self, job: AdvanceJob, kind: str) -> int:
        """How many of this kind the run has had with no new checkpoint between them."""
        saved = self._store.run(job.spec.id).saved_steps()
        saved_before, count = self._setbacks.get((job.spec.id, kind), (saved, 0))
        count = count + 1 if saved == saved_before else 1
        self._setbacks[job.spec.id, kind] = saved, count
        return count

    def _retry(self, job: AdvanceJob, cause: str) -> Event:
        crashes, retries = self._count_setback(job, "crash"), job.spec.patience.retries
        if crashes > retries:
            return self._fail(job, Failure(f"{cause} ({crashes} attempts)" if retries else cause))
        self._waiting.appendleft(job)
        return Event(job.spec.id, "note", message=f"{cause}; trying again ({crashes} of {retries})")

    def _fail(self, job: AdvanceJob, failure: Failure) -> Event:
        """Record a failure that the worker could not."""
        folder, steps = self._store.run(job.spec.id), 0
        with suppress(LeaseHeldError, OSError, InputError), folder.lease():
            status = folder.written_status()
            status.state, status.error, status.ended, steps = "failed", failure.message, time.time(), status.steps
            folder.write_status(status)
        return failure.event(job.spec.id, steps)


def _stack(log: Path) -> str:
    """Where a worker was as it hung or crashed, from what `faulthandler` wrote: the innermost call comes first."""
    text = log.read_text("utf-8", "replace") if log.exists() else ""
    lines = text.partition("Current thread")[2].split("\n\n")[0].splitlines()[1:]
    return "".join(f"\n{line}" for line in lines[:_MOST_FRAMES])
