"""What a suite asks beyond "which of these is best?": its sweeps, its ablations, and how it adds seeds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Variation:
    """How a task or an algorithm was made from its entry in the file."""

    family: str  # the label that the cells of one sweep share
    swept: dict[str, Any] = field(default_factory=dict)  # this cell's settings, by dotted key
    whole: str | None = None  # the one family that it is compared with, as an ablation is
    ablated: dict[str, Any] = field(default_factory=dict)  # what it has for the keys that its entry ablates


@dataclass(frozen=True)
class Design:
    algorithms: dict[str, Variation] = field(default_factory=dict)  # by label
    tasks: dict[str, Variation] = field(default_factory=dict)
    looks: tuple[int, ...] = ()  # with seeds in batches: how many there are after each batch
    metric: str = "final"  # what its comparisons on a task are about: "final" or "auc"
    searches: dict[str, list[str]] = field(default_factory=dict)  # by label: the studies that chose its settings

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Design":
        algorithms, tasks = (
            {label: Variation(**each) for label, each in data[key].items()} for key in ("algorithms", "tasks")
        )
        return cls(algorithms, tasks, tuple(data["looks"]), data["metric"], data["searches"])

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
