"""From a study of several algorithms, or with settings for each task, to a plain study for each of its searches."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rlathlon.algorithms.catalogue import find_algorithm
from rlathlon.common.errors import InputError
from rlathlon.common.settings.documents import Document, KeyPath
from rlathlon.suites.files.schema import AlgorithmEntry
from rlathlon.tuning.files.loading import Study
from rlathlon.tuning.files.schema import Entrant


class Part(NamedTuple):
    algorithm: str  # its label
    study: Study  # with this one algorithm, and with `per_task` one task


@dataclass
class _Excerpt(Document):
    """The file, for a plan that knows only one search of it."""

    whole: Document = field(default_factory=lambda: Document(""))
    moves: dict[KeyPath, KeyPath] = field(default_factory=dict)  # from where the plan takes something to be

    def problem(self, path: Sequence[str | int], text: str) -> str:
        start = next((start for start in self.moves if tuple(path[: len(start)]) == start), ())
        return self.whole.problem((*self.moves.get(start, ()), *path[len(start) :]), text)


def split(study: Study) -> list[Part]:
    """Algorithm by algorithm. A search's name does not depend on the others, so entries can be added later."""
    settings, document, parts = study.settings, study.document, list[Part]()
    entrants = settings.algorithms or (Entrant.model_construct(**dict(settings.algorithm)),)
    groups = [(task,) for task in settings.tasks] if settings.per_task else [settings.tasks]
    for index, entrant in enumerate(entrants):
        place: KeyPath = ("algorithms", index) if settings.algorithms else ("algorithm",)
        label, entry = (
            _label(entrant),
            AlgorithmEntry.model_construct(**{key: getattr(entrant, key) for key in AlgorithmEntry.model_fields}),
        )
        if label in (part.algorithm for part in parts):
            raise InputError(
                document.problem(place, f"two entries are called '{label}'. Give one a `label`."),
                *study.problems.values(),
            )
        for number, tasks in enumerate(groups):
            moves: dict[KeyPath, KeyPath] = {("algorithm",): place, ("tasks", 0): ("tasks", number)}
            moves |= {} if entrant.space is None and settings.space is not None else {("space",): (*place, "space")}
            moves |= {("extra_space",): (*place, "extra_space")} if entrant.extra_space else {}
            name = "/".join([settings.name, label, *([tasks[0].label or tasks[0].id] if settings.per_task else [])])
            changes: dict[str, object] = {
                "name": name,
                "algorithm": entry,
                "algorithms": (),
                "per_task": False,
                "tasks": tasks,
            }
            changes["space"] = settings.space if entrant.space is None else entrant.space
            own = settings.model_copy(update=changes | {"extra_space": entrant.extra_space or settings.extra_space})
            excerpt = _Excerpt(
                document.source, document.data, duplicates=document.duplicates, whole=document, moves=moves
            )
            parts.append(Part(label, dataclasses.replace(study, settings=own, document=excerpt)))
    return parts


def _label(entrant: Entrant) -> str:
    try:
        return entrant.label or find_algorithm(entrant.id)[0]
    except InputError:  # its plan explains that
        return entrant.id
