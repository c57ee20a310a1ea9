"""What the coordinator hands to a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias, cast

import cloudpickle

from rlathlon.training.spec import RunSpec

if TYPE_CHECKING:
    from rlathlon.execution.calls import WorkerCalls

InWorker: TypeAlias = "WorkerCalls"  # for the coordinator, which must not import torch
STOPPED = 75  # the exit code of a worker that was told to stop; a simulator may well exit with 0
SPENT = 76  # that of one which has read files that its next run must not be taken to have read


@dataclass(frozen=True)
class AdvanceJob:
    spec: RunSpec
    folder: Path
    until: int | None
    gpu: int | None = None  # the number of the one that it has to itself


class CallJob(NamedTuple):
    """The call is a pickle, because it may need the user's modules, which the worker imports only once it is ready."""

    call: bytes
    log: Path | None  # for what it prints. With one, the worker says when it is `Ready`

    @classmethod
    def of(cls, call: Callable[[], object], log: Path | None = None) -> Self:
        return cls(cloudpickle.dumps(call), log)


Job = AdvanceJob | CallJob


class Ready:
    """The libraries that a call needs are imported. From here on it should be quick."""


def remote_calls(have_called: Callable[[Callable[[], object]], Any]) -> InWorker:
    """A stand-in for `WorkerCalls`, which this process need not import. It hands each call to `have_called`."""

    class StandIn:
        def __getattr__(self, name: str) -> Callable[..., Any]:
            return lambda *arguments, **keywords: have_called(partial(_call, name, *arguments, **keywords))

    return cast(InWorker, StandIn())


def _call(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    from rlathlon.execution.calls import WorkerCalls

    return getattr(WorkerCalls, name)(*arguments, **keywords)
