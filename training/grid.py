"""A grid of a task's options, over which a final model is scored."""

from collections.abc import Iterator
from typing import Any

from rlathlon.adapters import Task, find_task

# The options that each point changes. Under `task` it names another task, which gets the same options.
Grid = tuple[dict[str, Any], ...]


def grid_tasks(task: Task, grid: Grid) -> Iterator[tuple[dict[str, Any], Task]]:
    """Each point, and the task that has its options. Raises SettingsError."""
    for point in grid:
        options = task.options | point
        yield point, find_task(str(options.pop("task", task.id)), options)
