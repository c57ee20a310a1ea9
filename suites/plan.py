"""From a suite to its runs. Everything is checked here, and nothing is written."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from rlathlon.adapters import Task, find_task
from rlathlon.algorithms.catalogue import find_algorithm
from rlathlon.common.documents import KeyPath
from rlathlon.common.errors import InputError, SettingsError, suggest
from rlathlon.common.imports import searching
from rlathlon.common.inputs.watching import Reads
from rlathlon.common.paths import with_absolute_paths
from rlathlon.common.quantities import parse_count
from rlathlon.common.secrets import masked, masked_text, secrets_in
from rlathlon.suites.combination import AlgorithmSettings, Combination
from rlathlon.suites.identities import Identities
from rlathlon.suites.loading import Suite
from rlathlon.suites.references import EntryName, References, Resolved
from rlathlon.suites.schema import AlgorithmEntry, TaskEntry
from rlathlon.suites.validation import UNUSABLE
from rlathlon.tracking.manifest import Manifest, Member
from rlathlon.tracking.store import Store
from rlathlon.training.grid import Grid
from rlathlon.training.provenance import git_state
from rlathlon.training.spec import FINAL_EPISODES, Evaluation, Patience, RunSpec, Setup, run_id

EVALUATIONS, PERIODIC_EPISODES = 10, 5
MAX_RUNS = 100_000
_NO_TASK = (None,)  # with no sound task, the algorithms are still checked
_INSPECTION = "rlathlon.training.inspection:"

# Calls `module:function` with the arguments. The executor does it in a worker, so that torch is imported only there.
Call = Callable[..., Any]


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    specs: dict[str, RunSpec]  # by id
    notes: tuple[str, ...]


def make_plan(suite: Suite, call: Call, store: Store | None = None) -> Plan:
    """Raises InputError with every problem found. `store` has the runs that the suite names by their ids."""
    with searching(suite.folder):
        return _Planner(suite, call, store).plan()


@dataclass(frozen=True)
class _PlannedTask:
    task: Task
    label: str
    steps: int | None
    grid: Grid


class _Planner:
    def __init__(self, suite: Suite, call: Call, store: Store | None) -> None:
        self._suite, self._settings, self._call = suite, suite.settings, call
        self._origin = {"folder": str(suite.folder), "git": git_state(suite.folder)}
        self._problems = [*suite.document.duplicates, *suite.problems.values()]
        self._notes: list[str] = []
        self._members: list[Member] = []
        self._specs: dict[str, RunSpec] = {}
        self._labels: set[tuple[str | int, str]] = set()
        self._first_with_setup: dict[str, str] = {}
        self._grids: dict[str, Grid] = {}  # by setup: a command scores a run once
        self._tasks: dict[str, _PlannedTask] = {}  # by label
        self._algorithms: dict[str, AlgorithmSettings] = {}
        self._references = References(self._algorithms, suite.folder, store, call)
        self._setups: dict[tuple[str | None, str], tuple[Setup, str] | None] = {}  # by labels; None if not planned
        self._open_entries: list[tuple[str | None, str]] = []
        self._replays_needed: set[str] = set()
        self._identities = Identities(store, suite.folder, suite.settings.seeds, call)
        self._skipped: dict[str, list[str]] = {}  # the tasks, by algorithm

    def plan(self) -> Plan:
        self._check_size()
        tasks, algorithms = [], []
        for index, task_entry in enumerate(self._settings.tasks):
            if task_entry.id != UNUSABLE:
                with self._checking(("tasks", index)):
                    tasks.append(self._task(index, task_entry))
        for index, entry in enumerate(self._settings.algorithms):
            if entry.id != UNUSABLE:
                with self._checking(("algorithms", index)):
                    algorithms += self._algorithm(index, entry)
        self._tasks |= {task.label: task for task in tasks}
        self._algorithms |= {label: algorithm for algorithm, label in algorithms}
        for task in tasks or _NO_TASK:
            for algorithm, label in algorithms:
                self._plan_entry(task, algorithm, label)
        for spec in [self._specs[needed] for needed in self._replays_needed]:
            keeping = dataclasses.replace(spec.checkpointing, keep=True)
            self._specs[spec.id] = dataclasses.replace(spec, checkpointing=keeping)
        order = {labels: index for index, labels in enumerate(product(self._tasks, self._algorithms))}
        self._members.sort(key=lambda member: order[member.task, member.algorithm])
        self._call(_INSPECTION + "finish_inspecting")
        self._account_for_skipped()
        if self._problems:
            raise InputError(*map(self._masked, self._problems))
        notes = tuple(dict.fromkeys(map(self._masked, self._notes)))
        return Plan(Manifest(self._settings.name, tuple(self._members)), self._specs, notes)

    def _masked(self, text: str) -> str:
        entries = [[task.options for task in self._settings.tasks], [each.params for each in self._settings.algorithms]]
        return masked_text(text, secrets_in(entries) | self._suite.variables.keys())

    def _check_size(self) -> None:
        settings = self._settings
        if (runs := len(settings.tasks) * len(settings.algorithms) * len(settings.seeds)) > MAX_RUNS:
            self._problem(("seeds",), f"the plan has {runs:,} runs, and the limit is {MAX_RUNS:,}. Split the suite.")
            raise InputError(*self._problems)

    @contextmanager
    def _checking(self, entry: KeyPath) -> Iterator[None]:
        try:
            yield
        except SettingsError as error:  # an algorithm's are placed by `_add_runs`
            for key, text in error.by_key.items():
                self._problem((*entry, "options", *key.split(".")), text)
        except InputError as error:
            for text in error.problems:
                self._problem(entry, text)

    def _problem(self, path: KeyPath, text: str) -> None:
        self._problems.append(self._suite.document.problem(path, text))

    def _label(self, entry: KeyPath, given: str | None, name: str, changes: Mapping[str, Any]) -> str:
        label = given or name
        if given is None and self._suite.adds_to_earlier:  # it will stand beside runs with other settings
            shown = masked(changes, self._suite.variables)
            label = " ".join([name, *(f"{key}={_brief(value)}" for key, value in sorted(shown.items()))])
        if (entry[0], label) in self._labels:
            self._problem(entry, f"two entries are called '{label}'. Give one a `label`, or remove it.")
        self._labels.add((entry[0], label))
        return label

    def _task(self, index: int, entry: TaskEntry) -> _PlannedTask:
        if ":" in entry.id:
            self._call(_INSPECTION + "import_task", entry.id)
        task = find_task(entry.id, self._located(entry.options, Reads()))
        label = self._label(("tasks", index), entry.label, task.id, entry.options)
        if (reads := self._call(_INSPECTION + "inspect_task", task)).written:
            task = find_task(entry.id, self._located(entry.options, reads))
        self._notes += task.notes
        return _PlannedTask(task, label, entry.steps or self._settings.steps, self._grid(index, entry, task))

    def _located(self, settings: Any, reads: Reads) -> Any:
        return with_absolute_paths(settings, self._suite.folder, partial(self._identities.is_output, reads=reads))

    def _grid(self, index: int, entry: TaskEntry, task: Task) -> Grid:
        shared = entry.grid is None
        given = self._settings.evaluation.grid if shared else entry.grid
        grid = tuple(dict(zip(axes, point, strict=True)) for axes in given or () for point in product(*axes.values()))
        path: KeyPath = ("evaluation", "grid") if shared else ("tasks", index, "grid")
        try:
            if grid:
                self._call(_INSPECTION + "inspect_grid", task, grid)
        except SettingsError as error:
            for key, text in error.by_key.items():
                self._problem((*path, key), f"on {task.id}: {text}")
        except InputError as error:
            self._problem(path, str(error))
        return grid

    def _algorithm(self, index: int, entry: AlgorithmEntry) -> list[tuple[AlgorithmSettings, str]]:
        """Empty when its settings cannot be found."""
        (shown, name), path = find_algorithm(entry.id), ("algorithms", index)
        changes = entry.params | entry.model_dump(include={"preset", "zoo", "cores"}, exclude_defaults=True)
        label = self._label(path, entry.label, shown, changes)
        locate = partial(self._located, reads=Reads())
        algorithm = AlgorithmSettings(entry, name, self._suite.document, path, self._suite.folder, locate)
        self._problems += (problems := algorithm.source_problems())
        return [] if problems else [(algorithm, label)]

    def _plan_entry(
        self, planned: _PlannedTask | None, algorithm: AlgorithmSettings, label: str
    ) -> tuple[Setup, str] | None:
        """Once: when its turn comes, or sooner if another entry names it."""
        if (labels := (planned.label if planned else None, label)) not in self._setups:
            self._setups[labels] = None
            self._open_entries.append(labels)
            with self._checking(algorithm.path):
                self._setups[labels] = self._add_runs(planned, algorithm, label)
            self._open_entries.pop()
        return self._setups[labels]

    def _named_entry(self, planned: _PlannedTask | None, name: EntryName) -> tuple[Setup, str]:
        for label, known, kind in ((name.algorithm, self._algorithms, "algorithm"), (name.task, self._tasks, "task")):
            if label is not None and label not in known:
                raise InputError(f"no {kind} of this suite is called '{label}'. {suggest(label, known)}")
        if name.seed not in (None, *self._settings.seeds):
            raise InputError(f"the suite has no seed {name.seed}. Add it to `seeds`, or name one of those.")
        planned = planned if name.task is None else self._tasks[name.task]
        if (planned.label if planned else None, name.algorithm) in self._open_entries:
            raise InputError(f"'{name.algorithm}' would have to wait for itself. Name another entry.")
        if (found := self._plan_entry(planned, self._algorithms[name.algorithm], name.algorithm)) is None:
            raise InputError(f"'{name.algorithm}' cannot be planned. Mend that entry first.")
        return found

    def _sources(self, resolved: Resolved, seed: int) -> dict[str, Any]:
        """The fields of a run's spec that say what it learns from."""
        places, needs = {}, []
        for place, source in resolved.sources.items():
            if source.setup_digest is not None:
                needs.append(run_id(source.setup_digest, seed if source.seed is None else source.seed))
                if place == "data.source" and resolved.needs_replay:
                    self._replays_needed.add(needs[-1])
            places[source.key] = needs[-1] if source.folder is None else str(source.folder)
        return {"sources": places, "needs": tuple(needs)}

    def _add_runs(
        self, planned: _PlannedTask | None, algorithm: AlgorithmSettings, label: str
    ) -> tuple[Setup, str] | None:
        combination = algorithm.on(planned.task if planned else None)
        if planned and self._is_skipped(algorithm, combination):
            self._skipped.setdefault(label, []).append(planned.label)
            return None
        resolved = self._references.resolve(combination.params, partial(self._named_entry, planned))
        problems = combination.problems | resolved.problems
        combination = dataclasses.replace(combination, params=resolved.params, problems=problems)
        task, steps = combination.task, (planned and planned.steps) or combination.steps
        if planned and steps is None and not any("steps" in path for path in self._suite.problems):
            self._problem(("steps",), "is missing. Add a budget, like `steps: 100k`, to the suite or to each task.")
        setup = self._inspect(algorithm, combination, steps or 1)
        if planned is None or task is None or setup is None or steps is None:
            return None
        idle = {key: text for key, text in setup.idle_keys.items() if algorithm.entry.params.get(key) is not None}
        self._problems += [algorithm.problem(combination, *item) for item in (resolved.misfits(setup) | idle).items()]
        settings, cores = self._settings, algorithm.entry.cores
        identity = self._identities.of(task, setup, self._call(_INSPECTION + "inspect_task", task), steps, cores)
        setup_digest, evaluation = identity.setup_digest, self._evaluation(task, steps, planned.grid)
        self._add_notes(f"{label} on {planned.label}", combination, setup, setup_digest, steps)
        if self._grids.setdefault(setup_digest, planned.grid) != planned.grid:
            mend = "Keep one entry, with a list of grids."
            self._problem(("tasks",), f"{planned.label} has the same runs as an entry with another grid. {mend}")
        checkpointing = dataclasses.replace(settings.checkpoint.every, keep=settings.checkpoint.keep)
        patience, score_key = Patience(settings.timeout, settings.retries), evaluation.score_key
        for seed in settings.seeds:
            spec = RunSpec(
                task,
                setup,
                setup_digest,
                seed,
                steps,
                evaluation,
                checkpointing,
                patience,
                cores,
                origin=self._origin,
                inputs=identity.inputs,
                modules=identity.modules,
                lineage=identity.lineage,
                variables=self._suite.variables,
                **self._sources(resolved, seed),
            )
            self._specs[spec.id] = spec
            self._members.append(
                Member(spec.id, planned.label, label, seed, steps, setup_digest, score_key, combination.source)
            )
        return setup, setup_digest

    def _is_skipped(self, algorithm: AlgorithmSettings, combination: Combination) -> bool:
        may_be = self._settings.skip_unfit and not combination.params.get("env_wrapper")  # it may change the actions
        return may_be and not self._call(_INSPECTION + "can_act", combination.task, algorithm.name)

    def _account_for_skipped(self) -> None:
        for label, tasks in self._skipped.items():
            self._notes.append(f"{label} is skipped on {', '.join(tasks)}: it cannot take those actions.")
        if self._skipped and not self._members and not self._problems:
            self._problem(("algorithms",), "none of them can take the actions of any task. Add one such as ppo.")

    def _inspect(self, algorithm: AlgorithmSettings, combination: Combination, steps: int) -> Setup | None:
        setup, problems = None, dict(combination.problems)
        try:
            if combination.task is None:
                self._call(_INSPECTION + "inspect_params", algorithm.name, combination.params)
            else:
                setup = self._call(
                    _INSPECTION + "inspect_setup", combination.task, algorithm.name, combination.params, steps
                )
        except SettingsError as error:
            problems = error.by_key | problems
        self._problems += [algorithm.problem(combination, key, text) for key, text in problems.items()]
        return setup

    def _evaluation(self, task: Task, steps: int, grid: Grid) -> Evaluation:
        given = self._settings.evaluation
        return Evaluation(
            every=given.every or -(-steps // EVALUATIONS),
            episodes=given.episodes or PERIODIC_EPISODES,
            final_episodes=given.final_episodes or given.episodes or FINAL_EPISODES,
            deterministic=task.deterministic if given.deterministic is None else given.deterministic,
            grid=grid,
        )

    def _add_notes(self, who: str, combination: Combination, setup: Setup, setup_digest: str, steps: int) -> None:
        self._notes += [f"{who}: {note}" for note in (*combination.notes, *setup.notes)]
        if combination.steps is not None:
            own = f"n_timesteps, {combination.steps:,}"
            self._notes.append(
                f"{who}: the budget is its {own}."
                if steps == combination.steps
                else f"{who}: `steps` replaces its {own}."
            )
        if setup.learning_starts >= steps:
            self._notes.append(
                f"{who} will NOT LEARN: learning_starts is {setup.learning_starts:,}, and the budget {steps:,}."
            )
        phases = (setup.params.get("curriculum") or {}).get("phases", ())
        if (easier := sum(parse_count(phase["steps"]) for phase in phases if phase.get("score") is None)) >= steps:
            self._notes.append(f"{who} will NEVER TRAIN ON ITS TASK: its phases take {easier:,} steps of {steps:,}.")
        if setup.rollout and setup.passes(steps):
            last = f"{steps % setup.rollout:,} of {setup.rollout:,} steps"
            self._notes.append(f"{who}: to keep within the budget, its last rollout is cut to {last}.")
        if (first := self._first_with_setup.setdefault(setup_digest, who)) != who:
            self._notes.append(f"{who} has the same settings as {first}, so they share their runs.")


def _brief(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
