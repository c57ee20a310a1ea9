"""Checks each algorithm on each task. An entry that another one learns from is checked first."""

import dataclasses
from dataclasses import dataclass
from functools import partial

from rlathlon.adapters import Task
from rlathlon.common.errors import InputError, SettingsError, suggest
from rlathlon.common.inputs.watching import Reads
from rlathlon.execution.jobs import InWorker
from rlathlon.suites.files.loading import Suite
from rlathlon.suites.planning.combination import AlgorithmSettings, Combination
from rlathlon.suites.planning.entries import CheckedTask, Entries
from rlathlon.suites.planning.findings import Findings
from rlathlon.suites.planning.identities import Identities, Identity
from rlathlon.suites.planning.references import EntryName, References, Resolved
from rlathlon.tracking.store import Store
from rlathlon.training.spec import Setup


@dataclass(frozen=True)
class Pair:
    """An algorithm on a task. It lacks only a seed to be a run."""

    entry: CheckedTask
    label: str  # the algorithm's
    task: Task  # with any options that the algorithm's settings add
    steps: int
    cores: int
    setup: Setup
    identity: Identity
    combination: Combination
    references: Resolved


class Pairing:
    def __init__(self, suite: Suite, worker: InWorker, store: Store | None, findings: Findings) -> None:
        self._suite, self._worker, self._findings = suite, worker, findings
        self._identities = Identities(store, suite.folder, suite.settings.seeds, worker)
        self.entries = Entries(suite, worker, self._identities, findings)
        self._references = References(self.entries.algorithms, suite.folder, store, worker)
        self._checked: dict[tuple[str | None, str], Pair | None] = {}  # by labels
        self._under_way: set[tuple[str | None, str]] = set()
        self._skipped: dict[str, list[str]] = {}  # the tasks, by algorithm
        self._tried_out: tuple[Task, Reads] | None = None

    def pairs(self) -> list[Pair]:
        """The sound ones, each after those that it learns from."""
        for entry in self.entries.tasks.values() or [None]:  # with no sound task, the algorithms are still checked
            for label in self.entries.algorithms:
                self._pair(entry, label)
        self._worker.finish_inspecting()
        pairs = list(filter(None, self._checked.values()))
        for label, tasks in self._skipped.items():
            self._findings.notes.append(f"{label} is skipped on {', '.join(tasks)}: it cannot take those actions.")
        if self._skipped and not pairs and not self._findings.problems:
            problem = "none of them can take the actions of any task. Add one such as ppo."
            self._findings.problem(("algorithms",), problem)
        return pairs

    def _pair(self, entry: CheckedTask | None, label: str) -> Pair | None:
        """It is checked once: when its turn comes, or sooner if another entry names it."""
        labels, algorithm = (entry.label if entry else None, label), self.entries.algorithms[label]
        if labels in self._under_way:
            raise InputError(f"'{label}' would have to wait for itself. Name another entry.")
        if labels not in self._checked:
            self._under_way.add(labels)
            with self._findings.checking(algorithm.path):
                self._checked[labels] = self._check(entry, algorithm.for_task(labels[0]), label)
            self._under_way.remove(labels)
        return self._checked.setdefault(labels, None)

    def _named(self, entry: CheckedTask | None, name: EntryName) -> tuple[Setup, str]:
        tasks, algorithms = self.entries.tasks, self.entries.algorithms
        for label, known, kind in ((name.algorithm, algorithms, "algorithm"), (name.task, tasks, "task")):
            if label is not None and label not in known:
                raise InputError(f"no {kind} of this suite is called '{label}'. {suggest(label, known)}")
        if name.seed not in (None, *self._suite.settings.seeds):
            raise InputError(f"the suite has no seed {name.seed}. Add it to `seeds`, or name one of those.")
        if (pair := self._pair(entry if name.task is None else tasks[name.task], name.algorithm)) is None:
            raise InputError(f"'{name.algorithm}' cannot be planned. Mend that entry first.")
        return pair.setup, pair.identity.setup_digest

    def _check(self, entry: CheckedTask | None, algorithm: AlgorithmSettings, label: str) -> Pair | None:
        combination = algorithm.on(entry.task if entry else None)
        if entry and self._is_skipped(algorithm, combination):
            self._skipped.setdefault(label, []).append(entry.label)
            return None
        resolved = self._references.resolve(combination.params, partial(self._named, entry))
        problems = combination.problems | resolved.problems
        combination = dataclasses.replace(combination, params=resolved.params, problems=problems)
        task, steps, cores = combination.task, (entry and entry.steps) or combination.steps, algorithm.entry.cores
        if entry and steps is None and not any("steps" in path for path in self._suite.problems):
            mend = "Add a budget, like `steps: 100k`, to the suite or to each task."
            self._findings.problem(("steps",), f"is missing. {mend}")
        setup = self._inspect(algorithm, combination, steps or 1)
        if entry is None or task is None or setup is None or steps is None:
            return None
        idle = {key: text for key, text in setup.idle_keys.items() if algorithm.entry.params.get(key) is not None}
        for key, text in (resolved.misfits(setup) | idle).items():
            self._findings.problems.append(algorithm.problem(combination, key, text))
        identity = self._identities.of(task, setup, self._reads_of(task), steps, cores)
        return Pair(entry, label, task, steps, cores, setup, identity, combination, resolved)

    def _reads_of(self, task: Task) -> Reads:
        """The algorithms take their turns on one task, and most leave it as it is."""
        if self._tried_out is None or self._tried_out[0] is not task:
            self._tried_out = task, self._worker.inspect_task(task)
        return self._tried_out[1]

    def _is_skipped(self, algorithm: AlgorithmSettings, combination: Combination) -> bool:
        may_be = self._suite.settings.skip_unfit and not combination.params.get("env_wrapper")  # it may change actions
        return may_be and combination.task is not None and not self._worker.can_act(combination.task, algorithm.name)

    def _inspect(self, algorithm: AlgorithmSettings, combination: Combination, steps: int) -> Setup | None:
        setup, problems = None, combination.problems
        try:
            if combination.task is None:
                self._worker.inspect_params(algorithm.name, combination.params)
            else:
                setup = self._worker.inspect_setup(combination.task, algorithm.name, combination.params, steps)
        except SettingsError as error:
            problems = error.by_key | problems
        self._findings.problems += [algorithm.problem(combination, key, text) for key, text in problems.items()]
        return setup
