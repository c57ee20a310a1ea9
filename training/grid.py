"""A grid of a task's options, over which a final model is scored."""

from collections.abc import Iterator
from typing import Any

from rlathlon.adapters import Task, find_task

# The options that each point changes.
Grid = tuple[dict[str, Any], ...]


def grid_tasks(task: Task, grid: Grid) -> Iterator[tuple[dict[str, Any], Task]]:
    """Each point, and the task that has its options. Raises SettingsError."""
    return ((point, find_task(task.id, task.options | point)) for point in grid)
