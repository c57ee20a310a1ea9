"""A suite's tasks and algorithms, each checked by itself and given its label."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from rlathlon.adapters import Task, find_task
from rlathlon.algorithms.catalogue import catalogue_entry, find_algorithm
from rlathlon.common.errors import InputError, SettingsError, suggest
from rlathlon.common.inputs.watching import Reads
from rlathlon.common.masking import masked
from rlathlon.common.settings.documents import KeyPath
from rlathlon.common.settings.dotted import ABSENT, as_label, value_at
from rlathlon.common.settings.paths import with_absolute_paths
from rlathlon.execution.jobs import InWorker
from rlathlon.suites.files.loading import Suite
from rlathlon.suites.files.schema import AlgorithmEntry, ReportSection, TaskEntry
from rlathlon.suites.files.validation import UNUSABLE
from rlathlon.suites.files.zoo_keys import with_expressions_read
from rlathlon.suites.planning.combination import AlgorithmSettings
from rlathlon.suites.planning.findings import Findings
from rlathlon.suites.planning.identities import Identities
from rlathlon.suites.planning.sweeps import Variant, conflicts, variants
from rlathlon.tracking.design import Design, Variation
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
        shown = (suite.settings.report or ReportSection()).presentation()
        self.design = Design(looks=suite.settings.seeds.looks, metric=suite.settings.compare_by, presentation=shown)
        self._families = defaultdict[object, set[str]](set)  # of the tasks, and of the algorithms
        for index, task in enumerate(suite.settings.tasks):
            if task.id != UNUSABLE:
                with findings.checking(("tasks", index)):
                    self._add_tasks(("tasks", index), task)
        for index, algorithm in enumerate(suite.settings.algorithms):
            if algorithm.id != UNUSABLE:
                with findings.checking(("algorithms", index)):
                    self._add_algorithms(("algorithms", index), algorithm)
        if not findings.problems:
            self._check_rivals()
            tasks = [name for label in self.tasks for name in self.design.names_of("tasks", label)]
            algorithms = [name for label in self.algorithms for name in self.design.names_of("algorithms", label)]
            for key, text in shown.problems(tasks, algorithms).items():
                findings.problem(("report", key), text)

    def _add_tasks(self, path: KeyPath, entry: TaskEntry) -> None:
        if ":" in entry.id:
            self._worker.import_task(entry.id)
        name = find_task(entry.id, self._located(entry.options, Reads())).id
        label = entry.label or self._made_label(name, entry.options)
        for variant in self._variants(path, label, entry.options, entry.sweep, {}, self.design.tasks):
            with self._findings.checking(path, variant.sections):
                self._add_task(path, entry, variant)

    def _add_task(self, path: KeyPath, entry: TaskEntry, variant: Variant) -> None:
        task = find_task(entry.id, self._located(variant.settings, Reads()))
        self._require_free(path, variant.label, self.tasks)
        if (reads := self._worker.inspect_task(task)).written:
            task = find_task(entry.id, self._located(variant.settings, reads))
        self._findings.notes += task.notes
        steps = entry.steps or self._suite.settings.steps
        self.tasks.setdefault(variant.label, CheckedTask(task, variant.label, steps, self._grid(path, entry, task)))

    def _add_algorithms(self, path: KeyPath, entry: AlgorithmEntry) -> None:
        shown, name = find_algorithm(entry.id)
        changes = entry.params | entry.model_dump(include={"preset", "zoo", "cores"}, exclude_defaults=True)
        label, locate = entry.label or self._made_label(shown, changes), partial(self._located, reads=Reads())
        algorithm = AlgorithmSettings(entry, name, self._suite.document, path, self._suite.folder, locate)
        if algorithm.follows_its_class and catalogue_entry(name) is None:
            algorithm.base, algorithm.own_keys = self._worker.inheritance_of(name) or (name, frozenset())
        self._findings.problems += (problems := algorithm.source_problems())
        self._check_task_params(path, entry)
        if entry.sweep and self._suite.settings.seeds.batch:
            mend = "Give a count of seeds, or let a study with `sampler: grid` choose, and its `test_seeds` decide."
            self._findings.problem((*path, "sweep"), f"cannot be combined with seeds in batches. {mend}")
        for variant in self._variants(
            path, label, with_expressions_read(entry.params), entry.sweep, entry.ablate, self.design.algorithms
        ):
            self._require_free(path, variant.label, self.algorithms)
            if given := sorted({*variant.settings, *(key for own in entry.task_params.values() for key in own)}):
                self.design.changed[variant.label] = given
            if entry.compared_with and variant.variation is None:
                self.design.algorithms[label] = Variation(label, whole=entry.compared_with)
            if not problems:
                places: dict[str, KeyPath] = {key: (section, key) for key, section in variant.sections.items()}
                self.algorithms.setdefault(variant.label, algorithm.with_params(variant.settings, places))

    def _check_rivals(self) -> None:
        narrowed = {each.family for each in self.design.algorithms.values() if each.whole}
        rivals = sorted(self._families["algorithms"] - narrowed)
        for index, entry in enumerate(self._suite.settings.algorithms):
            path, rival = ("algorithms", index, "compared_with"), entry.compared_with
            if rival and (entry.sweep or entry.ablate):
                self._findings.problem(path, "cannot be combined with `sweep` or `ablate`. Keep one.")
            elif rival and rival not in rivals:
                problem = f"'{rival}' is not the label of an entry that is compared with all. {suggest(rival, rivals)}"
                self._findings.problem(path, problem)

    def _check_task_params(self, path: KeyPath, entry: AlgorithmEntry) -> None:
        for label, params in entry.task_params.items():
            if label not in self.tasks and not self._findings.problems:
                problem = f"no task of this suite is called '{label}'. {suggest(label, self.tasks)}"
                self._findings.problem((*path, "task_params", label), problem)
            for key in (key for key in (*entry.sweep, *entry.ablate) if value_at(params, key) is not ABSENT):
                self._findings.problem((*path, "task_params", label), f"sets {key}, which the entry varies. Keep one.")

    def _variants(
        self,
        path: KeyPath,
        label: str,
        given: dict[str, Any],
        sweep: dict[str, list[Any]],
        ablate: dict[str, Any],
        variations: dict[str, Variation],
    ) -> list[Variant]:
        """They join `variations`."""
        for key, text in conflicts(given, sweep, ablate).items():
            self._findings.problem((*path, "sweep", key), text)
        found = list(variants(label, given, sweep, ablate, self._suite.variables))
        families = self._families[path[0]]
        for family in dict.fromkeys(each.variation.family if each.variation else label for each in found):
            self._require_free(path, family, families)
            families.add(family)
        variations.update({each.label: each.variation for each in found if each.variation})
        return found

    def _made_label(self, name: str, changes: Mapping[str, Any]) -> str:
        """It shows the settings if the entry will stand beside earlier runs, which had others."""
        shown = masked(changes, self._suite.variables) if self._suite.adds_to_earlier else {}
        return " ".join([name, *(f"{key}={as_label(value)}" for key, value in sorted(shown.items()))])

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
