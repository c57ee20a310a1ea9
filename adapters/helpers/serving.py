"""A helper's own process. It imports no more than its task needs."""

import pickle
import signal
from typing import Any

from rlathlon.common.subprocesses import ParentPipe

Call = tuple[int, str, tuple[Any, ...], dict[str, Any]]  # an environment's number, its method, and the arguments


def main() -> None:
    """The first request is a task with the numbers of its environments. Each later one is a list of calls."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # the run then needs these environments for a last checkpoint
        signal.signal(stop, signal.SIG_IGN)
    pipe = ParentPipe(lambda: None)
    requests = map(pickle.loads, iter(pipe.requests.get, b""))
    for task, numbers in requests:
        envs = {number: task.make_training() for number in numbers}
        for calls in requests:
            pipe.send([getattr(envs[number], method)(*args, **kwargs) for number, method, args, kwargs in calls])
        return
