"""Which of a machine's GPUs belong to one Dask worker.

Dask's resources are only counts, and `--resources GPU=1` applies to each of a command's worker processes. They all see
the same cards, so each takes its own by a lock.
"""

import getpass
import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from filelock import BaseFileLock, FileLock, Timeout

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"

_claims: "WeakKeyDictionary[Any, dict[str, BaseFileLock]]" = WeakKeyDictionary()


def gpus_offered(dask_worker: Any) -> int:
    return int(dask_worker.state.total_resources.get("GPU", 0))


def claim_gpus(dask_worker: Any) -> list[str]:
    """Their names for `VISIBLE_GPUS`. They stay the worker's while it lives, and may be fewer than it offers."""
    wanted, claimed = gpus_offered(dask_worker), _claims.setdefault(dask_worker, {})
    for name in _visible() if wanted else ():
        if len(claimed) < wanted and name not in claimed:
            with suppress(Timeout):
                (lock := FileLock(_lock_file(name), thread_local=False)).acquire(timeout=0)
                claimed[name] = lock
    return list(claimed)


def _visible() -> list[str]:
    if VISIBLE_GPUS in os.environ:
        return [name.strip() for name in os.environ[VISIBLE_GPUS].split(",") if name.strip()]
    import torch

    return [str(index) for index in range(torch.cuda.device_count())]


def _lock_file(name: str) -> Path:
    # Slurm numbers the cards anew for each job.
    card = hashlib.sha256(repr((getpass.getuser(), os.environ.get("SLURM_JOB_ID"), name)).encode()).hexdigest()[:16]
    return Path(tempfile.gettempdir(), f"rlathlon-gpu-{card}.lock")
