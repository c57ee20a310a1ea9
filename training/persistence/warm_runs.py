"""Paused runs that a worker keeps in memory, so that going on after a pruner's step builds and traces nothing again.

The checkpoint remains the truth. A warm run is used only while its files are exactly those that it wrote.
"""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import xxhash

from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.attempt import Trainee
from rlathlon.training.spec import RunSpec

MOST_RUNS = 16
MOST_BYTES = 400_000_000  # that the process may have grown by, for any reason. The executor does not count them


@dataclass(frozen=True)
class _WarmRun:
    spec: RunSpec
    trainee: Trainee
    cleanup: ExitStack
    files: dict[Path, str]


class WarmRuns:
    def __init__(self) -> None:
        self._runs: dict[Path, _WarmRun] = {}  # by folder, the oldest first
        self._memory_limit = _memory_in_use() + MOST_BYTES

    def __len__(self) -> int:
        return len(self._runs)

    def keep(self, spec: RunSpec, folder: RunFolder, trainee: Trainee, cleanup: ExitStack) -> None:
        """Call it right after the run's checkpoint. If there is room, it takes over what `cleanup` would close."""
        has_room = _memory_in_use() < self._memory_limit
        while len(self._runs) > (MOST_RUNS - 1 if has_room else 0):
            self._runs.pop(next(iter(self._runs))).cleanup.close()
        if has_room:
            files = _digests(folder)
            self._runs[folder.path] = _WarmRun(spec, trainee, cleanup.pop_all(), files)

    def take(self, spec: RunSpec, folder: RunFolder, cleanup: ExitStack) -> Trainee | None:
        """None unless it is here, and nobody has advanced the run or touched its files since."""
        if (run := self._runs.pop(folder.path, None)) is None:
            return None
        cleanup.enter_context(run.cleanup)
        if (run.spec.id, run.spec.setup.params, run.files) == (spec.id, spec.setup.params, _digests(folder)):
            return replace(run.trainee, is_warm=True)
        run.cleanup.close()
        return None


def _digests(folder: RunFolder) -> dict[Path, str]:
    paths = (*folder.records, *folder.checkpoints.rglob("*.pkl"))
    return {path: xxhash.xxh3_128_hexdigest(path.read_bytes()) for path in paths if path.exists()}


def _memory_in_use() -> int:
    return int(psutil.Process().memory_info().rss)
