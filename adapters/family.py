"""A family of tasks, and what it needs to have installed."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rlathlon.adapters.task import Task
from rlathlon.common.errors import InputError, install_hint


@dataclass(frozen=True)
class Extra:
    """One of rlathlon's optional dependencies."""

    name: str
    module: str
    requirement: str
    example: str  # a task that needs it
    missing_files: Callable[[], str | None] = lambda: None  # what a first use would still download

    def missing(self) -> str | None:
        """How to install it, if it is not."""
        if importlib.util.find_spec(self.module) is not None:
            return None
        return f"tasks such as {self.example} need an extra. {install_hint(self.requirement, self.name)}"

    def require(self) -> None:
        if missing := self.missing():
            raise InputError(missing)


class Alias(NamedTuple):
    """A family's task with some options."""

    name: str
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Family:
    name: str
    task_names: Callable[[], Sequence[str]]  # must not import the simulator
    task: Callable[[str, Mapping[str, Any]], Task]  # from a name and options; raises SettingsError
    rendering_mend: str = "Reinstall pygame-ce."  # what `doctor` advises when no frame can be drawn
    extras: tuple[Extra, ...] = ()  # each of its tasks needs one of them
    missing_program: Callable[[], str | None] = lambda: None  # how to install what pip cannot
    gymnasium_ids: Mapping[str, str] = field(default_factory=dict)  # by name: the ids that stand for its tasks
    aliases: Mapping[str, Alias] = field(default_factory=dict)  # by the id that another package registers

    @property
    def example(self) -> str:
        return f"{self.name}/{self.task_names()[0]}"
