"""What a suite asks beyond "which of these is best?": its sweeps, its ablations, its batches and its report."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rlathlon.common.errors import suggest


@dataclass(frozen=True)
class Variation:
    """How a task or an algorithm was made from its entry in the file."""

    family: str  # the label that the cells of one sweep share
    swept: dict[str, Any] = field(default_factory=dict)  # this cell's settings, by dotted key
    whole: str | None = None  # the one family that it is compared with, as an ablation is
    ablated: dict[str, Any] = field(default_factory=dict)  # what it has for the keys that its entry ablates


@dataclass(frozen=True)
class Presentation:
    """What a suite says under `report`. None of it bears on a run."""

    tasks: dict[str, str] = field(default_factory=dict)  # those to show, in order: each one's name, by its label
    algorithms: dict[str, str] = field(default_factory=dict)
    baseline: str | None = None
    metrics: list[str] = field(default_factory=list)  # to draw beside the score
    smooth: int = 1  # points in the moving average of a curve
    colours: dict[str, str] = field(default_factory=dict)  # by an algorithm's label

    def problems(self, tasks: Collection[str], algorithms: Collection[str]) -> dict[str, str]:
        """By key, given the labels that there are."""
        named = {"tasks": self.tasks, "algorithms": self.algorithms, "colours": self.colours}
        found = {}
        for key, labels in (*named.items(), ("baseline", [self.baseline] if self.baseline else [])):
            known = tasks if key == "tasks" else algorithms
            if unknown := [label for label in labels if label not in known]:
                found[key] = f"nothing here is labelled '{unknown[0]}'. {suggest(unknown[0], known)}"
        if self.baseline and self.algorithms and not any(self.baseline.startswith(each) for each in self.algorithms):
            found.setdefault("baseline", "is not among the algorithms that are shown. Add it to those.")
        return found


@dataclass(frozen=True)
class Design:
    algorithms: dict[str, Variation] = field(default_factory=dict)  # by label
    tasks: dict[str, Variation] = field(default_factory=dict)
    looks: tuple[int, ...] = ()  # with seeds in batches: how many there are after each batch
    metric: str = "final"  # what its comparisons on a task are about: "final" or "auc"
    searches: dict[str, list[str]] = field(default_factory=dict)  # by label: the studies that chose its settings
    changed: dict[str, list[str]] = field(default_factory=dict)  # by label: the params that the suite itself gives
    presentation: Presentation = field(default_factory=Presentation)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Design":
        algorithms, tasks = (
            {label: Variation(**each) for label, each in data[key].items()} for key in ("algorithms", "tasks")
        )
        asked = tuple(data["looks"]), data["metric"], data["searches"]
        return cls(algorithms, tasks, *asked, data["changed"], Presentation(**data["presentation"]))

    def names_of(self, kind: str, label: str) -> list[str]:
        """What a suite may call one of its "tasks" or "algorithms": its label, its sweep's, and its entry's."""
        variation = (self.tasks if kind == "tasks" else self.algorithms).get(label) or Variation(label)
        entry = variation.whole if variation.ablated else None
        wider = (name for name in (variation.family, entry) if name and label.startswith(name))
        return list(dict.fromkeys([label, *wider]))

    def fields_of(self, task: str, algorithm: str) -> dict[str, Any]:
        """One for each key that the suite varies. It is None where this run's entries do not."""
        own = _fields("options", self.tasks.get(task)) | _fields("params", self.algorithms.get(algorithm))
        return self._no_values | own

    @cached_property
    def _no_values(self) -> dict[str, None]:
        groups = ("options", self.tasks), ("params", self.algorithms)
        return {key: None for kind, group in groups for each in group.values() for key in _fields(kind, each)}


def _fields(kind: str, variation: Variation | None) -> dict[str, Any]:
    values = {} if variation is None else variation.ablated | variation.swept
    return {f"{kind}.{key}": value for key, value in values.items()}
