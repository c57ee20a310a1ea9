"""Compare reinforcement-learning algorithms. The learners themselves are in `rlathlon.algorithms`."""

from rlathlon.api import describe, evaluate, make, make_vec, results, run, sync, tasks, train, tune
from rlathlon.common.errors import DivergedError, InputError, TrackingError

__version__ = "0.1.0"
__all__ = [
    "DivergedError",
    "InputError",
    "TrackingError",
    "describe",
    "evaluate",
    "make",
    "make_vec",
    "results",
    "run",
    "sync",
    "tasks",
    "train",
    "tune",
]
