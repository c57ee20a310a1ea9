"""All that there is to say about a task."""

import dataclasses
from typing import Any

from rlathlon.adapters.task import Task
from rlathlon.common.masking import masked


def describe_task(task: Task) -> dict[str, Any]:
    task.try_out()
    with task.make() as env:
        spaces = {"observations": _short(env.observation_space), "actions": _short(env.action_space)}
    reference = task.reference()
    scores = {} if reference is None else dataclasses.asdict(reference)
    known = {name: value for name, value in scores.items() if value is not None}
    protocol: dict[str, Any] = masked(task.protocol())
    protocol["options"] |= {name: task.all_options()[name] for name in task.later_options}
    return {"task": task.id} | spaces | protocol | {"reference": known, "notes": list(task.notes)}


def _short(space: Any) -> str:
    """Gymnasium prints every bound of a box whose bounds differ."""
    text = " ".join(str(space).split())
    return text if len(text) < 60 or space.shape is None else f"{type(space).__name__}({space.shape}, {space.dtype})"
