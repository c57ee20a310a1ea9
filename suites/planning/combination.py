"""One algorithm on one task: its settings from a preset or a Zoo file and from the suite, and its budget."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rlathlon.adapters import Task, find_task
from rlathlon.adapters.abilities import HasOpponents, scoring_options_of
from rlathlon.algorithms.catalogue import catalogue_entry
from rlathlon.common.errors import InputError, SettingsError, suggest
from rlathlon.common.settings.documents import Document, KeyPath
from rlathlon.common.settings.dotted import overlap
from rlathlon.suites.files.schema import AlgorithmEntry
from rlathlon.suites.files.zoo import ZooEntry, find_entry, read_zoo_file
from rlathlon.suites.files.zoo_keys import read_expressions, translate, with_expressions_read
from rlathlon.suites.presets import LAPTOP, find_preset, overlay, preset_files


@dataclass(frozen=True)
class Combination:
    task: Task | None  # with any options that the algorithm's settings add
    params: dict[str, Any]
    steps: int | None  # from n_timesteps
    source: str | None  # of the settings that the suite does not give
    notes: list[str]
    problems: dict[str, str]  # by key of `params`
    zoo: ZooEntry | None


class AlgorithmSettings:
    """An entry of `algorithms`, which lies at `path` in `document`."""

    def __init__(
        self,
        entry: AlgorithmEntry,
        name: str,
        document: Document,
        path: KeyPath,
        folder: Path,
        locate: Callable[[Any], Any],
    ) -> None:
        """`locate` finds the files that settings name."""
        self.entry, self.name, self.path, self._document = entry, name, path, document
        self.base, self.own_keys = name, frozenset[str]()  # whose presets it gets, and what it does not take from them
        self.is_for_laptop = str(entry.preset).lower() == LAPTOP
        self.follows_its_class = (entry.preset is True or self.is_for_laptop) and entry.zoo is None
        self._locate, self._places = locate, dict[str, KeyPath]()
        self._own = read_expressions(locate(entry.params))
        self._zoo_file = cache(lambda: read_zoo_file(folder / Path(str(entry.zoo)).expanduser()))

    def with_params(self, params: dict[str, Any], places: dict[str, KeyPath]) -> "AlgorithmSettings":
        """`places` has, by dotted key, where in the entry those are written that are not under `params`."""
        other = copy.copy(self)
        other.entry, other._places = self.entry.model_copy(update={"params": params}), self._places | places
        other._own = read_expressions(self._locate(params))
        return other

    def for_task(self, label: str | None) -> "AlgorithmSettings":
        if label is None or not (own := self.entry.task_params.get(label)):
            return self
        return self.with_params(
            overlay(*map(with_expressions_read, (self.entry.params, own))),
            {key: ("task_params", label, key) for key in own},
        )

    def source_problems(self) -> list[str]:
        entry = self.entry
        if isinstance(entry.preset, str) and entry.zoo is not None:
            return [self._document.problem((*self.path, "preset"), "cannot be combined with `zoo`. Keep one.")]
        if isinstance(entry.preset, str) and entry.preset.lower() not in (*preset_files(), LAPTOP):
            hint = suggest(entry.preset, [*preset_files(), LAPTOP, "false"])
            problem = f"there are no presets for '{entry.preset}'. {hint}"
            return [self._document.problem((*self.path, "preset"), problem)]
        if self.is_for_laptop and self.base not in preset_files(LAPTOP):
            problem = f"{self.name} has no {LAPTOP} preset. Remove this, or use {' or '.join(preset_files(LAPTOP))}."
            return [self._document.problem((*self.path, "preset"), problem)]
        try:
            if entry.zoo is not None:
                self._zoo_file()
        except InputError as error:
            return [self._document.problem((*self.path, "zoo"), problem) for problem in error.problems]
        return []

    def on(self, task: Task | None) -> Combination:
        """With no task, only the suite's own `params`. Raises InputError when a Zoo file has no entry for it."""
        source, zoo, base, notes = None, None, read_expressions({}), list[str]()
        if task is not None and self.entry.zoo is not None:
            zoo = find_entry(self._zoo_file(), task)
            source, base = zoo.name, read_expressions(self._locate(zoo.params))
        elif task is not None and self.entry.preset is not False:
            source, preset = self._preset(task, notes)
            base.params = {key: value for key, value in preset.items() if key not in self.own_keys}
            if left_out := sorted(preset.keys() - base.params.keys() - self.entry.params.keys()):
                notes.append(f"its class decides {', '.join(left_out)}, in place of the preset {source}.")
        translated = translate(overlay(base.params, self._own.params), task)
        known = catalogue_entry(self.base)
        if isinstance(task, HasOpponents) and known is not None and known.actions == "continuous":
            translated.options = task.continuous_options() | translated.options
        problems = {key: text for key, text in base.problems.items() if key not in self.entry.params}
        problems |= self._own.problems | translated.problems
        notes += [*([zoo.note] if zoo and zoo.note else []), *translated.notes]
        if task is not None and translated.options:
            try:
                task = self._with_options(task, translated.options, notes)
            except SettingsError as error:
                problems["env_kwargs" if "env_kwargs" in base.params | self._own.params else "env_wrapper"] = str(error)
        return Combination(task, translated.params, translated.steps, source, notes, problems, zoo)

    def _preset(self, task: Task, notes: list[str]) -> tuple[str | None, dict[str, Any]]:
        if self.is_for_laptop:
            if (found := find_preset(self.base, task.preset_keys(), LAPTOP))[0]:
                return found
            notes.append(f"there is no {LAPTOP} preset for this task, so it gets its usual settings.")
        return find_preset(self.base if self.follows_its_class else self.entry.preset.lower(), task.preset_keys())

    def _with_options(self, task: Task, wanted: dict[str, Any], notes: list[str]) -> Task:
        """The task's own options win, except over what the suite asks for this algorithm's training alone."""
        asked = self._own.params.get("env_kwargs")
        asked = asked if isinstance(asked, dict) else {}
        private = {key: value for key, value in asked.items() if key in task.training_only}
        changed = find_task(task.id, scoring_options_of(task) | wanted | task.options | private)
        before, after = (each.default_options() | each.options for each in (task, changed))
        altered = [key for key in wanted if after.get(key) != before.get(key)]
        notes += [f"its settings give the task {key}: {after[key]}." for key in altered]
        notes += [
            f"its env_kwargs.{key} is IGNORED: the task's own {after[key]} holds."
            for key in asked
            if key in task.options and after[key] != asked[key] and key not in private
        ]
        return changed

    def problem(self, combination: Combination, key: str, text: str) -> str:
        """It names the place that the setting came from. The key "" stands for the whole entry."""
        parts: list[Any] = [int(part) if part.isdecimal() else part for part in key.split(".")]
        zoo = combination.zoo
        if not key:
            return self._document.problem(self.path, text)
        if place := next((place for own, place in self._places.items() if overlap(key, own)), None):
            return self._document.problem((*self.path, *place), text)
        if zoo is not None and parts[0] in zoo.params and not _has(self._own.params, parts, self.entry.params):
            return zoo.document.problem((*zoo.path, *parts), text)
        return self._document.problem((*self.path, "params", *parts), text)


def _has(params: dict[str, Any], parts: list[str], as_written: dict[str, Any]) -> bool:
    inner = params.get(parts[0])
    return parts[1] in inner if isinstance(inner, dict) and len(parts) > 1 else parts[0] in as_written
