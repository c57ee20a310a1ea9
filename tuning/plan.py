"""Checks a study and settles its space and its number of trials. Nothing is written."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rlathlon.common.errors import InputError
from rlathlon.common.settings.documents import KeyPath
from rlathlon.common.settings.dotted import ABSENT, value_at
from rlathlon.execution.jobs import InWorker
from rlathlon.suites.files.validation import UNUSABLE
from rlathlon.suites.planning.plan import Plan
from rlathlon.tracking.store import Store
from rlathlon.training.spec import RunSpec
from rlathlon.tuning.files.loading import Study
from rlathlon.tuning.pruners import Rungs
from rlathlon.tuning.rungs import rung_steps
from rlathlon.tuning.space_fitting import fit_space
from rlathlon.tuning.spaces.space import Space, read_space
from rlathlon.tuning.trial_runs import ONE_SEED, PRESET, TrialRuns

MAX_TRIALS = 100_000


class StudyPlan(TrialRuns):
    def __init__(self, study: Study, worker: InWorker, store: Store | None = None) -> None:
        """Raises InputError with every problem found."""
        super().__init__(study, worker, store)
        self.notes: list[str] = []
        self._problems = [*study.document.duplicates, *study.problems.values()]
        self.space, misfits = fit_space(self)
        for path, text in misfits.items():
            self._problem(path, text)
        self.trials = self._count_trials()
        self.example = self.preset or self._plan_example()
        specs = self.one_run_per_task()
        self.rungs: Rungs = {task: rung_steps(self.settings.pruner, spec) for task, spec in specs.items()}
        if any(len(set(steps)) < len(steps) for steps in self.rungs.values()):
            self._problem(("pruner", "rungs"), "are so many that some would lie on the same step. Lower it.")
        if not self._problems:
            self._try_the_space()
        if self._problems:
            raise InputError(*self._problems)
        self.first_points = self.space.points(self.preset_values(self.space.dimensions))
        self._add_notes()

    def keep_space(self, stored: Mapping[str, Any]) -> None:
        """A study that is under way keeps the built-in space that it began with, which a release may have changed."""
        if self.settings.space is not None or self.settings.extra_space or stored == self.space.to_json():
            return
        dimensions = tuple(read_space(stored, {})[0].values())
        if dimensions and all(value_at(self.fixed, each.key) is ABSENT for each in dimensions):
            self.space = Space(dimensions)
            self.first_points = self.space.points(self.preset_values(dimensions))
            self.notes.append("it keeps the space that it began with. For today's, give the study another `name`.")

    def one_run_per_task(self) -> dict[str, RunSpec]:
        return {member.task: self.example.specs[member.id] for member in self.example.manifest.members}

    @property
    def secrets(self) -> set[str]:
        return {secret for spec in self.one_run_per_task().values() for secret in spec.secrets}

    def _problem(self, path: KeyPath, text: str) -> None:
        self._problems.append(self.study.document.problem(path, text))

    def _try_the_space(self) -> None:
        """A corner that cannot be built may be a trial that fails. If neither can, all trials would."""
        for corner in (0, -1):
            try:
                settings = {part.key: part.samples()[corner] for part in self.space.dimensions}
                self.runs({"trial": self.entry(settings)}, seeds=ONE_SEED)
                return
            except InputError as error:
                problems = error.problems
        for problem in problems:
            self._problem(("space",), f"a trial cannot be built: {problem}")

    def _count_trials(self) -> int | None:
        trials = self.settings.trials
        if self.settings.sampler.is_exhaustive and self.space.dimensions:
            size = math.prod(len(dimension.grid()) for dimension in self.space.dimensions)
            if self.settings.space is None:
                self._problem(("space",), "is missing. A grid needs one, with `choices` or a `step` for each setting.")
            elif size > MAX_TRIALS:
                self._problem(("space",), f"the grid has {size:,} points, and the limit is {MAX_TRIALS:,}.")
            elif trials is None or trials > size:
                self.notes += [f"the grid has only {size} points, so there are {size} trials."] if trials else []
                trials = size
            elif trials < size:
                self.notes.append(f"{trials} trials cover only the start of the grid's {size} points.")
        if trials is not None and trials > MAX_TRIALS:
            self._problem(("trials",), f"is above the limit of {MAX_TRIALS:,}.")
        return trials

    def _plan_example(self) -> Plan:
        """For a class that needs an argument from the space."""
        if self.settings.algorithm.id != UNUSABLE:
            with suppress(InputError):
                values = {dimension.key: dimension.samples()[0] for dimension in self.space.dimensions}
                return self.runs({"example": self.entry(values)})
        raise InputError(*self._problems, *self.preset_problems)

    def _add_notes(self) -> None:
        settings = self.settings
        self.notes += [note.replace(f"{PRESET} on ", "on ", 1) for note in self.example.notes]
        if outside := [part.key for part in self.space.dimensions if part.name not in self.first_points]:
            listed = ", ".join(outside)
            self.notes.append(
                f"the first trial has the untuned settings, except for {listed}, which the space must change."
            )
        self.notes += settings.pruner.notes(len(self.example.manifest.members)) + settings.sampler.notes(self.space)
