"""Advances runs on the workers of a Dask cluster. Checks and videos stay on this machine."""

import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from rlathlon.common.errors import InputError, one_line
from rlathlon.execution.cluster.fitness import task_key, versions
from rlathlon.execution.cluster.link import Link, SharedByLinks
from rlathlon.execution.cluster.messages import Usage
from rlathlon.execution.cluster.remote_job import Lost, RemoteJob
from rlathlon.execution.cluster.shipping import Packer
from rlathlon.execution.executor import Executor, Worker
from rlathlon.execution.jobs import AdvanceJob, Job
from rlathlon.tracking.store import Store
from rlathlon.training.events import Event, Failure
from rlathlon.training.spec import GRACE_SECONDS, RunSpec

_QUESTIONS_A_SECOND = 50  # to all workers together; each opens a connection on the scheduler
_LOOK_SECONDS, _FRUITLESS_LOSSES = 1.0, 5


class ClusterExecutor(Executor):
    """`most_cores` limits what it takes of the cluster."""

    _seconds_to_stop = GRACE_SECONDS + 20  # the checkpoints have to travel

    def __init__(
        self,
        client: Any,
        store: Store,
        most_cores: int | None,
        search_folder: Path | None,
        note: Callable[[str], None],
        silence: float,
    ) -> None:
        super().__init__(store, 1, search_folder)
        self._most_cores, self._note = most_cores, note
        owner = f"{socket.gethostname()}:{store.path}"
        self._shared = SharedByLinks(client, owner, Packer(search_folder), [], silence, self._wake_up)
        self._links: dict[str, Link] = {}
        self._usable: list[Link] = []
        self._room: dict[Link, Usage] = {}  # those with a free core, and what is in use there
        self._told: set[str] = set()
        self._closed, self._has_changed, self._looked_at = threading.Event(), True, 0.0
        self._scheduler_failure: str | None = None

    def prepare(self, specs: Iterable[RunSpec], *, wait: bool = True) -> None:
        """Check the workers that are there. Raises InputError if a run fits none of them."""
        kinds = list({(task_key(spec.task), spec.device): spec for spec in specs}.values())
        if numbered := [spec.device for spec in kinds if spec.needs_gpu and spec.device not in ("cuda", "cuda:0")]:
            raise InputError(f"params.device: on a cluster the worker chooses the GPU. Write cuda for {numbered[0]}.")
        if not kinds:
            return
        self._shared.examples = kinds
        versions()  # once, before the links' threads need it
        self._find_workers()
        threading.Thread(target=self._keep_finding_workers, name="cluster watch", daemon=True).start()
        while not self._are_all_checked() and (wait or self._links):
            if not self._links:
                self._tell_once("the cluster has no worker yet; waiting for one")
            time.sleep(0.05)
            self._look()
        self._look()
        misfits = [spec for spec in kinds if self._links and not self._can_run(spec)]
        if misfits:
            raise InputError(*map(_no_worker_for, misfits))

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._closed.set()
            deadline, links = time.monotonic() + 3, list(self._links.values())
            for link in links:
                link.cut("the command has ended")
            for link in links:
                link.thread.join(max(0, deadline - time.monotonic()))

    def has_room(self) -> bool:
        """With no worker just now, one run may wait for the next."""
        return super().has_room() or not (self._waiting or self._under_way())

    def advance(self, spec: RunSpec, until: int | None = None) -> None:
        super().advance(spec, until)
        self._has_changed = True

    def _wake_up(self) -> None:
        self._has_changed = True

    def _are_all_checked(self) -> bool:
        links = [link for link in list(self._links.values()) if link.cause is None]
        return bool(links) and all(link.fitness is not None for link in links)

    def _keep_finding_workers(self) -> None:
        while not self._closed.wait(_LOOK_SECONDS) and self._scheduler_failure is None:
            self._find_workers()

    def _find_workers(self) -> None:
        try:
            addresses = self._shared.client.nthreads()
        except Exception as error:
            if self._shared.client.status != "running" or isinstance(error, OSError):
                self._scheduler_failure = one_line(error, 200)
            return
        self._shared.pace = min(max(1.0, len(addresses) / _QUESTIONS_A_SECOND), self._shared.silence / 4)
        for address in self._links.keys() - addresses.keys():
            self._links.pop(address).cut("it has left the cluster")
        for address in addresses:
            link = self._links.get(address)
            if (link is None or (link.cause is not None and not link.thread.is_alive())) and not self._closed.is_set():
                self._links[address] = Link(address, self._shared)

    def _look(self) -> None:
        """Take note of the workers that have come and gone."""
        if self._scheduler_failure is not None:
            raise OSError(f"the Dask scheduler was lost ({self._scheduler_failure}). The same command goes on.")
        links, self._looked_at = list(self._links.values()), time.monotonic()
        for link in links:
            if link.is_silent():
                link.cut(f"it gave no answer in {self._shared.silence:g} s")
            for text in self._problems_of(link):
                self._tell_once(f"warning: {link} {text}")
        self._usable = [link for link in links if link.cause is None and link.fitness and not link.fitness.problem]
        total = sum(link.host.cores for link in self._usable)
        self.cores = max(1, min(total, self._most_cores or total))

    def _problems_of(self, link: Link) -> Iterator[str]:
        if link.fitness is None:
            if link.cause:
                yield f"could not be checked ({link.cause})."
            return
        if link.fitness.problem:
            yield f"gets no runs: {link.fitness.problem}."
        if link.fitness.lacks_cuda:
            yield "offers a GPU, but its torch finds none."
        if link.host.gpus_lacking:
            yield "offers more GPUs than it finds free."
        for spec in self._shared.examples if link.fitness.tasks else ():
            if problem := link.fitness.tasks.get(task_key(spec.task)):
                yield f"gets no runs of {spec.task.id}: {problem}"

    def _tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._note(text)

    def _start_what_fits(self) -> Iterator[Event]:
        """The queue may be long, and is gone through only when that could start something."""
        if self._has_changed or time.monotonic() - self._looked_at > _LOOK_SECONDS:
            self._has_changed = False
            self._look()
            self._room = {link: link.usage() for link in self._usable}
            self._room = {link: used for link, used in self._room.items() if used.cores < link.host.cores}
            yield from super()._start_what_fits()
            if self._waiting and not self._under_way() and not self._can_run(spec := self._waiting[0].spec):
                self._tell_once(f"{_no_worker_for(spec)} Waiting for one to join.")

    def _can_run(self, spec: RunSpec) -> bool:
        return any(self._suits(link, spec) for link in self._usable)

    def _suits(self, link: Link, spec: RunSpec) -> bool:
        assert link.fitness is not None
        has_cuda = link.host.gpus > 0 and not link.fitness.lacks_cuda
        lacks_task = link.fitness.tasks and task_key(spec.task) in link.fitness.tasks
        return (has_cuda or not spec.needs_gpu) and not lacks_task

    def _must_wait(self, spec: RunSpec) -> bool:
        return not self._room or (
            self._most_cores is not None and self._free_cores() < min(spec.cores_taken, self.cores)
        )

    def _start(self, job: AdvanceJob) -> bool:
        """As on one machine, a run that wants more cores than any worker has gets all of the largest."""
        spec = job.spec
        cores = 1
        if spec.cores_taken > 1:
            cores = min(spec.cores_taken, max((k.host.cores for k in self._usable if self._suits(k, spec)), default=1))
        wanted = Usage(cores, int(spec.needs_gpu), spec.replay_bytes)

        def fits(link: Link, used: Usage) -> bool:
            has_memory = not used.memory or used.memory + wanted.memory <= link.host.memory
            has_units = used.cores + wanted.cores <= link.host.cores and used.gpus + wanted.gpus <= link.host.gpus
            return has_memory and has_units and self._suits(link, spec)

        fitting = [link for link, used in self._room.items() if fits(link, used)]
        if not fitting:
            return False
        # Workers with GPUs are kept for the runs that need them.
        link = min(fitting, key=lambda link: (link.host.gpus > 0, self._room[link].cores / link.host.cores))
        self._workers.append(remote := RemoteJob(job, wanted, self._answers, link.wake))
        link.give(remote)
        self._room[link] = link.usage()
        if self._room[link].cores >= link.host.cores:
            del self._room[link]
        return True

    def _release(self, worker: Worker, answer: object) -> Job | None:
        if isinstance(worker, RemoteJob):
            self._workers.remove(worker)
            self._has_changed = True
        return super()._release(worker, answer)

    def _conclude(self, job: AdvanceJob, answer: object, worker: Worker) -> Event:
        """Workers may come and go for as long as a run gets on between them."""
        if not isinstance(answer, Lost):
            return super()._conclude(job, answer, worker)
        saved = self._store.run(job.spec.id).saved_steps()
        if (losses := self._count_setback(job, "loss")) >= _FRUITLESS_LOSSES:
            return self._fail(job, Failure(f"{answer.cause}, the last of {losses} that it lost with no new checkpoint"))
        self._waiting.appendleft(job)
        return Event(job.spec.id, "note", message=f"{answer.cause}; it goes on from step {saved:,}")


def _no_worker_for(spec: RunSpec) -> str:
    if spec.needs_gpu:
        return f"no worker has both {spec.task.id} and a GPU. Start one with `--resources GPU=1`, or remove `device`."
    return f"no worker of the cluster can run {spec.task.id}. Start or mend one."
