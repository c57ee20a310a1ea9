"""Compare reinforcement-learning algorithms. The learners themselves are in `rlathlon.algorithms`."""

from rlathlon.api.results import aggregate, curves, figures, report, results, video
from rlathlon.api.runs import evaluate, record, run, schema, sync, train, tune
from rlathlon.api.tasks import describe, download, make, make_vec, tasks
from rlathlon.api.upkeep import bundle, clean, delete, disk_use, export, import_results, merge, rename
from rlathlon.common.errors import DivergedError, InputError, ServerError, TrackingError
from rlathlon.common.symmetry import Mirror, Symmetry
from rlathlon.envs_custom.registration import register_with_gymnasium as _register_with_gymnasium

_register_with_gymnasium()

__version__ = "0.2.0"
__all__ = [
    "DivergedError",
    "InputError",
    "Mirror",
    "ServerError",
    "Symmetry",
    "TrackingError",
    "aggregate",
    "bundle",
    "clean",
    "curves",
    "delete",
    "describe",
    "disk_use",
    "download",
    "evaluate",
    "export",
    "figures",
    "import_results",
    "make",
    "make_vec",
    "merge",
    "record",
    "rename",
    "report",
    "results",
    "run",
    "schema",
    "sync",
    "tasks",
    "train",
    "tune",
    "video",
]
