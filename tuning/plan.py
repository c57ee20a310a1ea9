"""Checks a study, and turns a trial's values into runs. Nothing is written."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from rlathlon.algorithms.catalogue import canonical_algorithm
from rlathlon.common.documents import Document, KeyPath
from rlathlon.common.errors import InputError, SettingsError
from rlathlon.common.fingerprints import with_absolute_paths
from rlathlon.suites.loading import Suite
from rlathlon.suites.plan import Call, Plan, make_plan
from rlathlon.suites.schema import AlgorithmEntry, RunKeys, SuiteFile
from rlathlon.suites.validation import UNUSABLE
from rlathlon.suites.zoo_keys import read_expressions
from rlathlon.training.spec import RunSpec
from rlathlon.tuning.dimensions import Dimension, Range
from rlathlon.tuning.loading import Study
from rlathlon.tuning.space import ABSENT, Space, builtin_space, nested, overlap, read_space, value_at, widened

MAX_TRIALS = 100_000
PRESET = "preset"
_ROLLOUT_KEYS, _TOLERATED_OVERSHOOT = ("n_steps", "n_envs", "train_freq"), 0.05
_FIRST_PRUNABLE = 5  # a signed-rank test of 4 pairs is the first to reach p < 0.1, and one must be left to skip


@dataclass
class _AsSuite(Document):
    """The study's document, for the suite planner, which knows the algorithm as `algorithms.0`."""

    study: Document = field(default_factory=lambda: Document(""))

    def problem(self, path: Sequence[str | int], text: str) -> str:
        return self.study.problem(("algorithm", *path[2:]) if path and path[0] == "algorithms" else path, text)


class StudyPlan:
    def __init__(self, study: Study, call: Call) -> None:
        """Raises InputError with every problem found."""
        self.study, self.settings, self._call = study, study.settings, call
        self.fixed = read_expressions(self.settings.algorithm.params).params
        self.notes: list[str] = []
        self._problems = [*study.document.duplicates, *study.problems.values()]
        self.preset: Plan | None = None  # none when the algorithm cannot be built without what the space gives it
        unbuilt: Sequence[str] = ()
        try:
            self.preset = self.runs({PRESET: self.entry({})})
        except InputError as error:
            unbuilt = error.problems
        self.space = self._read_space()
        self.trials = self._count_trials()
        self.example = self.preset or self._plan_example(unbuilt)
        if not self._problems:
            self._try_the_space()
        if self._problems:
            raise InputError(*self._problems)
        self.first_points = self.space.points(self._preset_values(self.space.dimensions))
        self._add_notes()

    def entry(self, values: Mapping[str, Any], **changes: Any) -> AlgorithmEntry:
        """The algorithm with the fixed params and these, which have dotted keys."""
        # A string that cannot be read stays in, for the planner to refuse.
        params = nested(self.settings.algorithm.params | self.fixed, values)
        return self.settings.algorithm.model_copy(update={"params": params} | changes)

    def runs(self, entries: Mapping[str, AlgorithmEntry], **changes: Any) -> Plan:
        """For these algorithms, by their labels, on the study's tasks. `changes` are keys of a suite."""
        algorithms = tuple(entry.model_copy(update={"label": label}) for label, entry in entries.items())
        keys = {key: getattr(self.settings, key) for key in RunKeys.model_fields}
        settings = SuiteFile.model_construct(**keys | changes, algorithms=algorithms)
        document = _AsSuite(self.study.document.source, study=self.study.document)
        return make_plan(Suite(settings, document, self.study.folder, self.study.problems), self._call)

    def one_run_per_task(self) -> dict[str, RunSpec]:
        return {member.task: self.example.specs[member.id] for member in self.example.manifest.members}

    @cached_property
    def grid(self) -> list[dict[str, Any]]:
        """Every point, the preset's first. The order of the file's keys plays no part."""
        axes = {part.name: part.grid() for part in sorted(self.space.dimensions, key=lambda part: part.name)}
        for name, axis in axes.items():
            if (first := self.first_points.get(name, ABSENT)) in axis:
                axis.insert(0, axis.pop(axis.index(first)))
        return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]

    def _problem(self, path: KeyPath, text: str) -> None:
        self._problems.append(self.study.document.problem(path, text))

    def _read_space(self) -> Space:
        try:
            self._algorithm = canonical_algorithm(self.settings.algorithm.id)
            lineage, kinds = self._call("rlathlon.tuning.in_worker:describe_algorithm", self._algorithm)
        except InputError:  # the suite planner has named it
            return Space(())
        if self.settings.space is None:
            dimensions = self._fitted(builtin_space(lineage, kinds))
        else:
            by_path, problems = read_space(self.settings.space, kinds)
            problems |= self._misfits(by_path)
            for path, text in problems.items():
                self._problem(("space", *path), text)
            dimensions = list(by_path.values())
        if not dimensions and not self._problems:
            self._problem(("space",), "has nothing to search. Add a setting, like `gamma: {low: 0.9, high: 0.999}`.")
        return Space(tuple(dimensions))

    def _is_fixed(self, key: str) -> bool:
        return value_at(self.fixed, key) is not ABSENT

    def _fitted(self, dimensions: list[Dimension]) -> list[Dimension]:
        """A built-in space without what is fixed or cannot apply, and wide enough for the preset."""
        specs = self.preset.specs.values() if self.preset else ()
        is_mlp = all(str((spec.setup.defaults | spec.setup.params)["policy"]).startswith("Mlp") for spec in specs)
        kept = [
            dimension
            for dimension in dimensions
            if not self._is_fixed(dimension.key) and (is_mlp or not dimension.key.startswith("policy_kwargs."))
        ]
        values = self._preset_values(kept)
        kept = [self._within_budget(part) if part.key == "n_steps" else part for part in kept]
        return [widened(part, values[part.key]) if values.get(part.key) is not None else part for part in kept]

    def _within_budget(self, rollouts: Dimension) -> Dimension:
        """Without the long rollouts that would carry a trial well past the others."""
        while isinstance(rollouts, Range) and rollouts.powers_of_two and rollouts.high > rollouts.low:
            if self._overshoot({rollouts.key: rollouts.high}) <= _TOLERATED_OVERSHOOT:
                break
            rollouts = dataclasses.replace(rollouts, high=int(rollouts.high) // 2)
        return rollouts

    def _overshoot(self, values: Mapping[str, Any]) -> float:
        """The largest share of its budget by which a run with these values would pass it."""
        with suppress(InputError):
            specs = self.runs({"trial": self.entry(values)}, seeds=(0,)).specs.values()
            return max(-spec.steps % (spec.setup.rollout or 1) / spec.steps for spec in specs)
        return 0.0

    def _try_the_space(self) -> None:
        """A corner that cannot be built may be a trial that fails. If neither can, all trials would."""
        for corner in (0, -1):
            try:
                self.runs(
                    {"trial": self.entry({part.key: part.samples()[corner] for part in self.space.dimensions})},
                    seeds=(0,),
                )
                return
            except InputError as error:
                problems = error.problems
        for problem in problems:
            self._problem(("space",), f"a trial cannot be built: {problem}")

    def _misfits(self, dimensions: Mapping[KeyPath, Dimension]) -> dict[KeyPath, str]:
        """Each bound and each choice is checked as a suite's value would be."""
        problems = {}
        others = {dimension.key: dimension.samples()[0] for dimension in dimensions.values()}
        base = next(iter(self.preset.specs.values())).setup.params if self.preset else self.fixed
        for path, dimension in dimensions.items():
            if self._is_fixed(dimension.key):
                problems[path] = f"{dimension.key} is fixed in the algorithm's params. Remove it from one of the two."
            elif self.settings.sampler.name == "grid" and not dimension.grid():
                problems[path] = "a grid needs points. Give a `step`, or `choices`."
            for value in dimension.samples():
                params = with_absolute_paths(nested(base, others | {dimension.key: value}), self.study.folder)
                try:
                    self._call("rlathlon.training.inspection:inspect_params", self._algorithm, params)
                except SettingsError as error:
                    for key in filter(partial(overlap, dimension.key), error.by_key):
                        problems[path] = error.by_key[key]
        return problems

    def _count_trials(self) -> int | None:
        trials = self.settings.trials
        if self.settings.sampler.name == "grid" and self.space.dimensions:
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

    def _plan_example(self, unbuilt: Sequence[str]) -> Plan:
        """For a class that needs an argument from the space."""
        if self.settings.algorithm.id != UNUSABLE:
            with suppress(InputError):
                values = {dimension.key: dimension.samples()[0] for dimension in self.space.dimensions}
                return self.runs({"example": self.entry(values)})
        raise InputError(*self._problems, *unbuilt)

    def _preset_values(self, dimensions: Sequence[Dimension]) -> dict[str, Any]:
        """Of the settings on which the presets of all tasks agree."""
        values = {}
        for dimension in dimensions:
            found = [_effective(spec, dimension.key) for spec in (self.preset.specs.values() if self.preset else ())]
            if found and found[0] is not ABSENT and found.count(found[0]) == len(found):
                values[dimension.key] = found[0]
        return values

    def _add_notes(self) -> None:
        settings = self.settings
        self.notes += [note.replace(f"{PRESET} on ", "on ", 1) for note in self.example.notes]
        if outside := [part.key for part in self.space.dimensions if part.name not in self.first_points]:
            self.notes.append(
                f"the first trial is the preset but for {', '.join(outside)}, which it has outside the space."
            )
        lengths = {part.key: part.samples() for part in self.space.dimensions if part.key in _ROLLOUT_KEYS}
        corners = itertools.islice(itertools.product(*lengths.values()), 50 * bool(lengths))
        worst = max((self._overshoot(dict(zip(lengths, corner, strict=True))) for corner in corners), default=0)
        if worst > _TOLERATED_OVERSHOOT:
            self.notes.append(
                f"budgets are UNEQUAL: a trial's last rollout can take it {worst:.0%} past `steps`. "
                "Make that a multiple of every rollout in the space."
            )
        if settings.pruner.name == "wilcoxon" and len(self.example.manifest.members) < _FIRST_PRUNABLE:
            self.notes.append(f"the Wilcoxon test needs {_FIRST_PRUNABLE} or more runs a trial to prune any.")
        if settings.sampler.name == "cmaes" and not all(isinstance(part, Range) for part in self.space.dimensions):
            self.notes.append("CMA-ES searches the ranges. The choices are sampled at random.")


def _effective(spec: RunSpec, key: str) -> Any:
    layers = (spec.setup.params, spec.setup.defaults, {"policy_kwargs": spec.setup.policy_defaults})
    return next((value for layer in layers if (value := value_at(layer, key)) is not ABSENT), ABSENT)
