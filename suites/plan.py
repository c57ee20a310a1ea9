"""From a suite to its runs. Everything is checked here, and nothing is written."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rlathlon.adapters import Task, find_task
from rlathlon.algorithms.catalogue import canonical_algorithm
from rlathlon.common.documents import KeyPath
from rlathlon.common.errors import InputError, SettingsError, suggest
from rlathlon.common.fingerprints import with_absolute_paths
from rlathlon.common.imports import searching
from rlathlon.suites.loading import Suite
from rlathlon.suites.presets import find_preset, overlay, preset_files
from rlathlon.suites.schema import AlgorithmEntry, TaskEntry
from rlathlon.tracking.manifest import Manifest, Member
from rlathlon.training.provenance import git_state
from rlathlon.training.spec import FINAL_EPISODES, Evaluation, RunSpec, Setup, digest_setup

EVALUATIONS, PERIODIC_EPISODES = 10, 5

# Calls `module:function` with the arguments. The executor does it in a worker, so that torch is imported only there.
Call = Callable[..., Any]


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    specs: dict[str, RunSpec]  # by id
    notes: tuple[str, ...]


def make_plan(suite: Suite, call: Call) -> Plan:
    """Raises InputError with every problem found."""
    with searching(suite.folder):
        return _Planner(suite, call).plan()


@dataclass(frozen=True)
class _PlannedTask:
    task: Task
    label: str
    steps: int


class _Planner:
    def __init__(self, suite: Suite, call: Call) -> None:
        self._suite, self._settings, self._call = suite, suite.settings, call
        self._origin = {"folder": str(suite.folder), "git": git_state(suite.folder)}
        self._problems: list[str] = []
        self._notes: list[str] = []
        self._members: list[Member] = []
        self._specs: dict[str, RunSpec] = {}
        self._labels: set[tuple[str | int, str]] = set()
        self._first_with_setup: dict[str, str] = {}

    def plan(self) -> Plan:
        tasks, algorithms = [], []
        for index, task_entry in enumerate(self._settings.tasks):
            with self._checking(("tasks", index), "options"):
                tasks.append(self._task(index, task_entry))
        for index, entry in enumerate(self._settings.algorithms):
            with self._checking(("algorithms", index), "params"):
                name = canonical_algorithm(entry.id)
                changes = entry.params | entry.model_dump(include={"preset", "cores"}, exclude_defaults=True)
                algorithms.append((index, entry, name, self._label(("algorithms", index), entry.label, name, changes)))
        for task in tasks:
            for index, entry, name, label in algorithms:
                with self._checking(("algorithms", index), "params"):
                    self._add_runs(task, index, entry, name, label)
        if self._problems:
            raise InputError(*self._problems)
        return Plan(Manifest(self._settings.name, tuple(self._members)), self._specs, tuple(dict.fromkeys(self._notes)))

    @contextmanager
    def _checking(self, entry: KeyPath, settings_key: str) -> Iterator[None]:
        try:
            yield
        except SettingsError as error:
            for key, text in error.by_key.items():
                self._problem((*entry, settings_key, *key.split(".")), text)
        except InputError as error:
            for text in error.problems:
                self._problem(entry, text)

    def _problem(self, path: KeyPath, text: str) -> None:
        self._problems.append(self._suite.document.problem(path, text))

    def _label(self, entry: KeyPath, given: str | None, name: str, changes: Mapping[str, Any]) -> str:
        label = given or name
        if given is None and self._suite.adds_to_earlier:  # it will stand beside runs with other settings
            label = " ".join([name, *(f"{key}={_brief(value)}" for key, value in sorted(changes.items()))])
        if (entry[0], label) in self._labels:
            self._problem(entry, f"two entries are called '{label}'. Give one a `label`, or remove it.")
        self._labels.add((entry[0], label))
        return label

    def _task(self, index: int, entry: TaskEntry) -> _PlannedTask:
        task = find_task(entry.id, with_absolute_paths(entry.options, self._suite.folder))
        label, steps = (
            self._label(("tasks", index), entry.label, task.id, entry.options),
            entry.steps or self._settings.steps,
        )
        if steps is None:
            self._problem(("steps",), "is missing. Add a budget, like `steps: 100k`, to the suite or to each task.")
        self._call("rlathlon.training.inspection:inspect_task", task)
        self._notes += task.notes
        return _PlannedTask(task, label, steps or 1)

    def _add_runs(self, planned: _PlannedTask, index: int, entry: AlgorithmEntry, name: str, label: str) -> None:
        task, steps = planned.task, planned.steps
        preset, params = self._preset(index, entry, name, task)
        params = overlay(params, with_absolute_paths(entry.params, self._suite.folder))
        setup: Setup = self._call("rlathlon.training.inspection:inspect_setup", task, name, params)
        setup_digest, evaluation = digest_setup(task, setup, steps, entry.cores), self._evaluation(task, steps)
        self._add_notes(f"{label} on {planned.label}", setup, setup_digest, steps)
        for seed in self._settings.seeds:
            spec = RunSpec(
                task, setup, setup_digest, seed, steps, evaluation, self._settings.checkpoint.every,
                cores=entry.cores, origin=self._origin,
            )  # fmt: skip
            self._specs[spec.id] = spec
            self._members.append(
                Member(spec.id, planned.label, label, seed, steps, setup_digest, evaluation.score_key, preset)
            )

    def _preset(self, index: int, entry: AlgorithmEntry, name: str, task: Task) -> tuple[str | None, dict[str, Any]]:
        if entry.preset is False:
            return None, {}
        if entry.preset is not True and entry.preset.lower() not in preset_files():
            hint = suggest(entry.preset, [*preset_files(), "false"])
            self._problem(("algorithms", index, "preset"), f"there are no presets for '{entry.preset}'. {hint}")
        return find_preset(name if entry.preset is True else entry.preset.lower(), task.id)

    def _evaluation(self, task: Task, steps: int) -> Evaluation:
        given = self._settings.evaluation
        return Evaluation(
            every=given.every or -(-steps // EVALUATIONS),
            episodes=given.episodes or PERIODIC_EPISODES,
            final_episodes=given.final_episodes or given.episodes or FINAL_EPISODES,
            deterministic=task.deterministic if given.deterministic is None else given.deterministic,
        )

    def _add_notes(self, who: str, setup: Setup, setup_digest: str, steps: int) -> None:
        self._notes += [f"{who}: {note}" for note in setup.notes]
        if setup.learning_starts >= steps:
            self._notes.append(
                f"{who} will NOT LEARN: learning_starts is {setup.learning_starts:,}, and the budget {steps:,}."
            )
        if setup.rollout and steps % setup.rollout:
            true_steps = steps + -steps % setup.rollout
            self._notes.append(
                f"{who} will overshoot its budget: {true_steps:,} steps, not {steps:,}, "
                f"in rollouts of {setup.rollout:,}."
            )
        if (first := self._first_with_setup.setdefault(setup_digest, who)) != who:
            self._notes.append(f"{who} has the same settings as {first}, so they share their runs.")


def _brief(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
