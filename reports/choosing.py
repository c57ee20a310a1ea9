"""Chooses, orders and renames a report's tasks and algorithms, as its suites ask under `report`."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence

from rlathlon.reports.conditions import Condition
from rlathlon.tracking.design import Design, Presentation

Origin = tuple[str, str]  # a suite, and a label in it


class Choice:
    """A suite's wishes hold for its own labels. `given` takes their place for all suites."""

    def __init__(self, designs: Mapping[str, Design], given: Presentation | None = None) -> None:
        self._designs = designs
        self._wishes = {suite: given or design.presentation for suite, design in designs.items()}
        self._is_given, wishes = given is not None, list(self._wishes.values())
        self.metrics = list(dict.fromkeys(metric for wish in wishes for metric in wish.metrics))
        self.smooth = max(wish.smooth for wish in wishes)
        self.names: dict[str, dict[str, str]] = {"tasks": {}, "algorithms": {}}  # of those shown, by their old names
        self.notes: list[str] = []

    def apply(self, conditions: Sequence[Condition]) -> list[Condition]:
        everything = [each for condition in conditions for each in (condition, *condition.guests)]
        origins: dict[str, list[Origin]] = {}
        for name, labels in (item for each in everything for item in each.origins.items()):
            origins.setdefault(name, []).extend(labels.items())
        self.names["algorithms"] = self._chosen("algorithms", origins)
        suites = {each.name: {suite for labels in each.origins.values() for suite in labels} for each in conditions}
        self.names["tasks"] = self._chosen(
            "tasks", {each.name: [(suite, each.label) for suite in sorted(suites[each.name])] for each in conditions}
        )
        by_name = {condition.name: condition for condition in conditions}
        shown = (self._shown(by_name[old], new) for old, new in self.names["tasks"].items())
        return [condition for condition in shown if condition.runs]

    def _chosen(self, kind: str, origins: Mapping[str, Iterable[Origin]]) -> dict[str, str]:
        places = {name: min(self._place(kind, name, origin) for origin in own) for name, own in origins.items()}
        if hidden := [name for name, (rank, _) in places.items() if rank[0] == math.inf]:
            listed = ", ".join(hidden[:10]) + (", and more" if hidden[10:] else "")
            self.notes.append(f"These {kind} were run too, and are not shown: {listed}.")
        names: dict[str, str] = {}
        for old in sorted(places.keys() - hidden, key=lambda name: (places[name][0], list(places).index(name))):
            new = places[old][1]
            names[old] = old if new != old and (new in places or new in names.values()) else new
        return names

    def _place(self, kind: str, name: str, origin: Origin) -> tuple[tuple[float, float], str]:
        """Its rank, which begins with infinity if it is not shown, and its new name."""
        suite, label = origin
        wanted = self._wishes[suite].tasks if kind == "tasks" else self._wishes[suite].algorithms
        if not wanted:
            return (1, 0), name
        for key in self._designs[suite].names_of(kind, label):
            if key in wanted:
                return (0, list(wanted).index(key)), name.replace(key, wanted[key], 1)
        return (math.inf, 0), name

    def _shown(self, condition: Condition, name: str) -> Condition:
        _ = condition.score_of_divergence  # it is kept, and goes by all runs
        shown, names = copy.copy(condition), self.names["algorithms"]
        shown.name = name
        shown.runs = {new: condition.runs[old] for old, new in names.items() if old in condition.runs}
        shown.origins = {new: condition.origins[old] for old, new in names.items() if old in condition.runs}
        shown.guests = [self._shown(guest, name) for guest in condition.guests]
        return shown

    def name_of_sweep(self, origin: Origin) -> str:
        return self._place("algorithms", origin[1], origin)[1]

    def is_baseline(self, origin: Origin) -> bool:
        first = next((suite for suite, wish in self._wishes.items() if wish.baseline), None)
        return (
            first is not None and (self._is_given or origin[0] == first) and self._wishes[first].baseline == origin[1]
        )

    def colour_of(self, origin: Origin) -> str | None:
        return self._wishes[origin[0]].colours.get(origin[1])
