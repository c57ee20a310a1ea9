"""A grid of a task's options, over which a final model is scored."""

import itertools
from collections.abc import Iterator
from typing import Any

from rlathlon.adapters import Task, find_task

# Each option with its values.
Grid = tuple[tuple[str, tuple[Any, ...]], ...]


def grid_tasks(task: Task, grid: Grid) -> Iterator[tuple[dict[str, Any], Task]]:
    """Each point's options, and the task that has them. Raises SettingsError."""
    for values in itertools.product(*(values for _, values in grid)):
        point = {name: value for (name, _), value in zip(grid, values, strict=True)}
        yield point, find_task(task.id, task.options | point)
