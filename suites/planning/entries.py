"""A suite's tasks and algorithms, each checked by itself and given its label."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from rlathlon.adapters import Task, find_task
from rlathlon.algorithms.catalogue import catalogue_entry, find_algorithm
from rlathlon.common.errors import InputError, SettingsError
from rlathlon.common.inputs.watching import Reads
from rlathlon.common.settings.documents import KeyPath
from rlathlon.common.settings.paths import with_absolute_paths
from rlathlon.common.settings.secrets import masked
from rlathlon.execution.jobs import InWorker
from rlathlon.suites.files.loading import Suite
from rlathlon.suites.files.schema import AlgorithmEntry, TaskEntry
from rlathlon.suites.files.validation import UNUSABLE
from rlathlon.suites.planning.combination import AlgorithmSettings
from rlathlon.suites.planning.findings import Findings
from rlathlon.suites.planning.identities import Identities
from rlathlon.training.grid import Grid


@dataclass(frozen=True)
class CheckedTask:
    task: Task
    label: str
    steps: int | None
    grid: Grid


class Entries:
    """`tasks` and `algorithms` have those that are sound, by their labels."""

    def __init__(self, suite: Suite, worker: InWorker, identities: Identities, findings: Findings) -> None:
        self._suite, self._worker, self._identities, self._findings = suite, worker, identities, findings
        self.tasks: dict[str, CheckedTask] = {}
        self.algorithms: dict[str, AlgorithmSettings] = {}
        for index, task in enumerate(suite.settings.tasks):
            if task.id != UNUSABLE:
                with findings.checking(("tasks", index)):
                    self._add_task(("tasks", index), task)
        for index, algorithm in enumerate(suite.settings.algorithms):
            if algorithm.id != UNUSABLE:
                with findings.checking(("algorithms", index)):
                    self._add_algorithm(("algorithms", index), algorithm)

    def _add_task(self, path: KeyPath, entry: TaskEntry) -> None:
        if ":" in entry.id:
            self._worker.import_task(entry.id)
        task = find_task(entry.id, self._located(entry.options, Reads()))
        label = entry.label or self._made_label(task.id, entry.options)
        self._require_free(path, label, self.tasks)
        if (reads := self._worker.inspect_task(task)).written:
            task = find_task(entry.id, self._located(entry.options, reads))
        self._findings.notes += task.notes
        steps = entry.steps or self._suite.settings.steps
        self.tasks.setdefault(label, CheckedTask(task, label, steps, self._grid(path, entry, task)))

    def _add_algorithm(self, path: KeyPath, entry: AlgorithmEntry) -> None:
        shown, name = find_algorithm(entry.id)
        changes = entry.params | entry.model_dump(include={"preset", "zoo", "cores"}, exclude_defaults=True)
        label = entry.label or self._made_label(shown, changes)
        self._require_free(path, label, self.algorithms)
        locate = partial(self._located, reads=Reads())
        algorithm = AlgorithmSettings(entry, name, self._suite.document, path, self._suite.folder, locate)
        if algorithm.follows_its_class and catalogue_entry(name) is None:
            algorithm.base, algorithm.own_keys = self._worker.inheritance_of(name) or (name, frozenset())
        if problems := algorithm.source_problems():
            self._findings.problems += problems
        else:
            self.algorithms.setdefault(label, algorithm)

    def _made_label(self, name: str, changes: Mapping[str, Any]) -> str:
        """It shows the settings if the entry will stand beside earlier runs, which had others."""
        shown = masked(changes, self._suite.variables) if self._suite.adds_to_earlier else {}
        return " ".join([name, *(f"{key}={_brief(value)}" for key, value in sorted(shown.items()))])

    def _require_free(self, path: KeyPath, label: str, taken: Collection[str]) -> None:
        if label in taken:
            self._findings.problem(path, f"two entries are called '{label}'. Give one a `label`, or remove it.")

    def _located(self, settings: Any, reads: Reads) -> Any:
        return with_absolute_paths(settings, self._suite.folder, partial(self._identities.is_output, reads=reads))

    def _grid(self, path: KeyPath, entry: TaskEntry, task: Task) -> Grid:
        given, path = entry.grid, (*path, "grid")
        if given is None:
            given, path = self._suite.settings.evaluation.grid, ("evaluation", "grid")
        grid = tuple(dict(zip(axes, point, strict=True)) for axes in given or () for point in product(*axes.values()))
        try:
            if grid:
                self._worker.inspect_grid(task, grid)
        except SettingsError as error:
            for key, text in error.by_key.items():
                self._findings.problem((*path, key), f"on {task.id}: {text}")
        except InputError as error:
            self._findings.problem(path, str(error))
        return grid


def _brief(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
