"""Writes a suite again from what its runs have recorded, so that it needs no preset and none of RL Zoo's files."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from rlathlon.common.errors import InputError
from rlathlon.common.files import read_json
from rlathlon.common.settings.dotted import as_label, without
from rlathlon.common.settings.paths import map_leaves
from rlathlon.suites.planning.plan import EVALUATIONS
from rlathlon.tracking.design import Design, Presentation
from rlathlon.tracking.manifest import Manifest
from rlathlon.tracking.store import Store
from rlathlon.training.spec import ENTRY

Data = dict[str, Any]


class Rebuilt:
    def __init__(self, store: Store, manifest: Manifest) -> None:
        """Raises InputError if some algorithm has not begun on some task."""
        self._store, self._manifest = store, manifest
        self._specs: dict[tuple[str, str], Data] = {}  # of one run, by the labels of its task and its algorithm
        self._scores: dict[str, Data] = {}  # of one run, by its task's label
        for member in manifest.members:
            folder = store.run(member.id)
            if (member.task, member.algorithm) not in self._specs and folder.spec.exists():
                self._specs[member.task, member.algorithm] = folder.located_spec()
            if member.task not in self._scores and (scored := read_json(folder.score(member.score_key))):
                self._scores[member.task] = scored
        for member in manifest.members:
            if (member.task, member.algorithm) not in self._specs or member.task not in self._scores:
                problem = f"{member.algorithm} on {member.task} has no finished run."
                raise InputError(f"{manifest.name}: {problem} Finish the suite first.")
        self._tasks, self._algorithms = (list(dict.fromkeys(labels)) for labels in zip(*self._specs, strict=True))
        # A shared run knows only the folder of the suite that ran it last.
        folders = [Path(spec["folder"]) for spec in self._specs.values() if spec["folder"]]
        self.folder = next(filter(Path.is_dir, sorted(folders, key=folders.count, reverse=True)), Path.cwd())

    def suite(self, *, with_design: bool) -> Data:
        """Its paths are absolute. Without the design, each cell of a sweep or an ablation is an entry of its own."""
        design = self._manifest.design if with_design else Design()
        seeds: Any = list(dict.fromkeys(member.seed for member in self._manifest.members))
        if design.looks:
            seeds = {"batch": design.looks[0], "max": design.looks[-1], "first": seeds[0]}
        suite = {
            "name": self._manifest.name + "-again" * self._manifest.is_final_test,
            "tasks": [self._task(*group, design) for group in _entries("tasks", self._tasks, design).items()],
            "algorithms": [
                self._algorithm(*each, design) for each in _entries("algorithms", self._algorithms, design).items()
            ],
            "seeds": seeds,
            "evaluation": self._evaluation(),
        }
        if len(self._specs) < len(self._tasks) * len(self._algorithms):
            suite["skip_unfit"] = True
        if design.metric != "final":
            suite["compare_by"] = design.metric
        usual = dataclasses.asdict(Presentation())
        shown = {key: x for key, x in dataclasses.asdict(design.presentation).items() if x != usual[key]}
        return suite | ({"report": shown} if shown else {})

    def _on(self, task: str) -> list[Data]:
        return [spec for (own, _), spec in self._specs.items() if own == task]

    def _options(self, task: str) -> Data:
        """Those that all algorithms have. The others came from their `env_kwargs`."""
        return _common([spec["options"] for spec in self._on(task)])

    def _budget(self, task: str) -> int | None:
        budgets = {spec["steps"] for spec in self._on(task)}
        return budgets.pop() if len(budgets) == 1 else None

    def _task(self, label: str, cells: Sequence[str], design: Design) -> Data:
        sweep = _sweep(design.tasks[cell].swept for cell in cells if cell in design.tasks)
        grids: dict[tuple[str, ...], list[Data]] = {}
        for point in self._scores[cells[0]].get("grid", ()):
            grids.setdefault(tuple(point["options"]), []).append(point["options"])
        entry = {"id": self._on(cells[0])[0]["task"], "label": label, "steps": self._budget(cells[0])}
        entry |= {"options": reduce(without, sweep, self._options(cells[0])), "sweep": sweep}
        return _filled(entry | {"grid": [*map(_sweep, grids.values())]})

    def _algorithm(self, label: str, cells: Sequence[str], design: Design) -> Data:
        variations = [design.algorithms[cell] for cell in cells if cell in design.algorithms]
        sweep = _sweep(each.swept for each in variations)
        ablate = {key: x for each in variations for key, x in each.ablated.items() if x != variations[0].ablated[key]}
        specs = {task: spec for (task, own), spec in self._specs.items() if own == cells[0]}
        by_task = {task: reduce(without, sweep, self._params(task, spec)) for task, spec in specs.items()}
        params, first = _common(list(by_task.values())), next(iter(specs.values()))
        own = {task: {key: x for key, x in each.items() if key not in params} for task, each in by_task.items()}
        entry = {
            "id": first["algorithm"],
            "label": label,
            "preset": False,
            "params": params,
            "task_params": _filled(own),
            "compared_with": variations[0].whole if variations else None,
        }
        return _filled(
            entry | {"cores": first["cores"] if first["cores"] > 1 else None, "sweep": sweep, "ablate": ablate}
        )

    def _params(self, task: str, spec: Data) -> Data:
        def named(leaf: Any) -> Any:
            if not (isinstance(leaf, str) and leaf in spec.get("sources", ())):
                return leaf
            if not leaf.startswith(ENTRY):
                in_store = self._store.run(Path(spec["sources"][leaf]).name).path
                return str(in_store) if in_store.exists() else spec["sources"][leaf]
            setup, _, seed = leaf.removeprefix(ENTRY).partition(":")
            member = next((each for each in self._manifest.members if each.setup == setup), None)
            if member is None:
                return leaf
            where = {"task": member.task if member.task != task else None, "seed": int(seed) if seed else None}
            return _filled({"algorithm": member.algorithm} | where)

        options = {key: value for key, value in spec["options"].items() if key not in self._options(task)}
        more = {"env_kwargs": options, "n_timesteps": None if self._budget(task) else spec["steps"]}
        return dict(map_leaves(spec["params"], named)) | _filled(more)

    def _evaluation(self) -> Data:
        first, scored = next(iter(self._specs.values())), self._scores[self._tasks[0]]
        is_a_share = all(
            each["evaluation"]["every"] == -(-each["steps"] // EVALUATIONS) for each in self._specs.values()
        )
        usual = {task: self._on(task)[0]["protocol"]["evaluation_actions"] == "deterministic" for task in self._tasks}
        is_usual = all(self._scores[task]["deterministic"] == rule for task, rule in usual.items())
        evaluation = {"every": None if is_a_share else first["evaluation"]["every"]}
        evaluation |= {"episodes": first["evaluation"]["episodes"], "final_episodes": scored["episodes"]}
        return _filled(evaluation | {"deterministic": None if is_usual else scored["deterministic"]})


def _entries(kind: str, labels: Iterable[str], design: Design) -> dict[str, list[str]]:
    """The labels that each entry of the file gave, by its own."""
    entries: dict[str, list[str]] = {}
    for label in labels:
        entries.setdefault(design.names_of(kind, label)[-1], []).append(label)
    return entries


def _sweep(points: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    values: dict[str, dict[str, Any]] = {}
    for key, value in (item for point in points for item in point.items()):
        values.setdefault(key, {})[as_label(value)] = value
    return {key: list(own.values()) for key, own in values.items()}


def _common(settings: Sequence[Data]) -> Data:
    return {key: x for key, x in settings[0].items() if all(key in other and other[key] == x for other in settings)}


def _filled(entry: Mapping[str, Any]) -> Data:
    return {key: value for key, value in entry.items() if value not in (None, {}, [])}
