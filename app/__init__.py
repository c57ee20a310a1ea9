"""Compare reinforcement-learning algorithms. The learners themselves are in `rlathlon.algorithms`."""

from rlathlon.api import describe, evaluate, make, make_vec, results, run, tasks, train
from rlathlon.common.errors import DivergedError, InputError

__version__ = "0.1.0"
__all__ = [
    "DivergedError",
    "InputError",
    "describe",
    "evaluate",
    "make",
    "make_vec",
    "results",
    "run",
    "tasks",
    "train",
]
