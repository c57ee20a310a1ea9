"""One module per simulator family. Each declares its tasks and imports its simulator only when a task is used."""

from rlathlon.adapters.registry import FAMILIES, find_task, task_ids
from rlathlon.adapters.task import Reference, Task

__all__ = ["FAMILIES", "Reference", "Task", "find_task", "task_ids"]
