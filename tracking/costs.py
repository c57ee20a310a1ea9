"""What a run has borrowed from others: its teacher's, expert's or dataset's steps, which are outside its budget."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rlathlon.common.files import read_json
from rlathlon.tracking.run_folder import RunFolder, Status


class Cost(NamedTuple):
    steps: int = 0
    cpu_seconds: float = 0.0


def borrowed_by(folder: RunFolder, status: Status) -> Cost:
    if status.borrowed_steps is not None:
        return Cost(status.borrowed_steps, status.borrowed_cpu_seconds)
    sources = (read_json(folder.spec) or {}).get("sources", {})  # release 0.1 kept no count
    return cost_of_runs(folder.path.parent / place for place in sources.values())


def cost_of_runs(folders: Iterable[Path]) -> Cost:
    """With what they have borrowed in turn."""
    steps, cpu_seconds = 0, 0.0
    for folder in map(RunFolder, set(folders)):
        borrowed = borrowed_by(folder, status := folder.written_status())
        steps += status.steps + borrowed.steps
        cpu_seconds += status.cpu_seconds + borrowed.cpu_seconds
    return Cost(steps, cpu_seconds)
