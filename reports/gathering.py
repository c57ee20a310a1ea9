"""Sorts the runs of suites into what may be pooled: an algorithm's seeds under one protocol and one budget."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlathlon.adapters import find_task
from rlathlon.adapters.task import Reference
from rlathlon.common.errors import InputError
from rlathlon.common.files import read_json
from rlathlon.common.fingerprints import digest
from rlathlon.reports.curves import Curve
from rlathlon.tracking.mlflow_values import flatten
from rlathlon.tracking.store import RunRow, Store
from rlathlon.training.spec import WRAPPER_KEYS

_FAILURES = ("info/simulator_failures", "info/integrator_failures")


@dataclass(frozen=True)
class Run:
    row: RunRow
    curve: Curve
    spec: dict[str, Any] | None  # None until it has started
    scored: dict[str, Any] | None  # None until it is done
    curve_keys: list[str]


@dataclass
class Condition:
    """A task under one protocol, one budget and one way of scoring."""

    name: str
    label: str  # as a suite has it. Where several conditions share it, their names say how they differ
    facts: dict[str, str]
    reference: Reference | None
    runs: dict[str, list[Run]] = field(default_factory=dict)  # by algorithm

    @property
    def game(self) -> str:
        """The same for conditions that differ only in label, budget or scoring."""
        return digest({key: value for key, value in self.facts.items() if key not in ("budget", "scoring")})

    def scores(self) -> dict[str, np.ndarray]:
        """Of the algorithms that have any."""
        found = {name: [run.row.score for run in runs if run.row.state == "done"] for name, runs in self.runs.items()}
        return {name: np.array(scores, float) for name, scores in found.items() if scores}


def gather(store: Store, rows: Iterable[RunRow]) -> tuple[list[Condition], list[str]]:
    """The conditions in the suites' order, and what a reader should know of how they were formed."""
    runs = [_read(store, row) for row in rows]
    facts, notes = _facts_of_all(runs), list[str]()
    grouped: dict[str, list[int]] = defaultdict(list)
    for index, known in enumerate(facts):
        grouped[json.dumps([runs[index].row.task, known], sort_keys=True)].append(index)
    names = _algorithm_names([[runs[index].row for index in group] for group in grouped.values()], notes)
    conditions = []
    for group in grouped.values():
        label, spec = runs[group[0]].row.task, next((runs[i].spec for i in group if runs[i].spec), None)
        conditions.append(condition := Condition(label, label, facts[group[0]], _reference(spec)))
        # Suites share runs, and a run counts once.
        unique: dict[tuple[str, str, int], Run] = {}
        for run in (runs[index] for index in group):
            key = names[_source(run.row)], run.row.setup, run.row.seed
            unique[key] = max(run, unique.get(key, run), key=_completeness)
        for (name, _, _), run in unique.items():
            condition.runs.setdefault(name, []).append(run)
        notes += _algorithm_notes(condition)
    _name_apart(conditions, notes)
    return conditions, notes


def _completeness(run: Run) -> tuple[bool, bool]:
    return run.scored is not None, "grid" in (run.scored or {})


def _read(store: Store, row: RunRow) -> Run:
    folder = store.run(row.id)
    return Run(
        row,
        Curve.of(folder),
        read_json(folder.spec),
        read_json(folder.score(row.score_key)),
        folder.written_status().curve_keys,
    )


def _own_facts(run: Run) -> dict[str, str]:
    """What only the learner sees belongs to the algorithm, and does not set runs apart."""
    assert run.spec is not None
    protocol = {key: value for key, value in run.spec["protocol"].items() if key not in WRAPPER_KEYS}
    private = protocol.get("training_only_options", ())
    protocol["options"] = {key: value for key, value in protocol["options"].items() if key not in private}
    return flatten(protocol)


def _facts_of_all(runs: Sequence[Run]) -> list[dict[str, str]]:
    """A run that has not started goes with the same setup's others, or else with those on a task of that label."""

    def likes(row: RunRow) -> tuple[tuple[str, ...], ...]:
        return (row.setup,), (row.suite, row.task), (row.task,)

    own = [run.spec and _own_facts(run) for run in runs]
    known = {key: facts for run, facts in zip(runs, own, strict=True) if facts for key in likes(run.row)}
    scoring = {
        run.row.score_key: f"{scored['episodes']} episodes, "
        + ("deterministic" if scored["deterministic"] else "sampled")
        for run in runs
        if (scored := run.scored)
    }
    return [
        (facts or next((known[key] for key in likes(run.row) if key in known), {"task": run.row.task}))
        | {"budget": f"{run.row.budget:,}", "scoring": scoring.get(run.row.score_key, f"key {run.row.score_key}")}
        for run, facts in zip(runs, own, strict=True)
    ]


def _source(row: RunRow) -> tuple[str, str, str]:
    return row.suite, row.algorithm, row.setup


def _algorithm_names(groups: Sequence[Sequence[RunRow]], notes: list[str]) -> dict[tuple[str, str, str], str]:
    """A label that stands for two sets of settings under one condition is told apart by suite, or else by digest."""
    across, within = set(), set()
    for rows in groups:
        setups: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for row in rows:
            setups[row.algorithm,].add(row.setup)
            setups[row.algorithm, row.suite].add(row.setup)
        across |= {key[0] for key, found in setups.items() if len(found) > 1}
        within |= {key for key, found in setups.items() if len(found) > 1 and len(key) > 1}
    notes += [
        f"'{label}' stands for different settings in these runs, which are not pooled." for label in sorted(across)
    ]

    def name(row: RunRow) -> str:
        parts = [row.suite, *[row.setup[:6]] * ((row.algorithm, row.suite) in within)]
        return f"{row.algorithm} ({', '.join(parts)})" if row.algorithm in across else row.algorithm

    return {_source(row): name(row) for rows in groups for row in rows}


def _algorithm_notes(condition: Condition) -> list[str]:
    notes = []
    if len({key for runs in condition.runs.values() for run in runs for key in run.curve_keys}) > 1:
        notes.append(
            f"The curves on {condition.label} were drawn under different evaluation settings. That bears on AUC and on "
            "steps to threshold, and not on final scores."
        )
    for name, runs in condition.runs.items():
        if wrappers := [
            run.spec["protocol"][key]
            for run in runs[:1]
            if run.spec
            for key in WRAPPER_KEYS
            if key in run.spec["protocol"]
        ]:
            listed = ", ".join(path for parts in wrappers for part in parts for path in part)
            notes.append(
                f"{name} meets {condition.label} through wrappers, which may change its steps or episodes: {listed}."
            )
        if count := sum(run.row.resumed == "inexactly" for run in runs):
            notes.append(f"{count} of {name}'s runs on {condition.label} were resumed with no guarantee of exactness.")
        finals = [run.scored["metrics"] for run in runs if run.scored]
        if count := sum(any(metrics.get(key) for key in _FAILURES) for metrics in finals):
            notes.append(
                f"The simulator failed in the scored episodes of {count} of {name}'s runs on {condition.label}. "
                "Those episodes ended early, and are in the score."
            )
        if (longest := max(run.row.steps / run.row.budget for run in runs)) > 1.05:
            notes.append(f"{name} finished its last rollout {longest - 1:.0%} past the budget on {condition.label}.")
    return notes


def _name_apart(conditions: Sequence[Condition], notes: list[str]) -> None:
    by_label: dict[str, list[Condition]] = defaultdict(list)
    for condition in conditions:
        by_label[condition.label].append(condition)
    for label, alike in by_label.items():
        if len(alike) > 1:
            keys = sorted(
                {key for one in alike for key in one.facts if any(o.facts.get(key) != one.facts[key] for o in alike)}
            )
            for condition in alike:
                condition.name = f"{label} ({_distinction(condition.facts, keys)})"
            values = "; ".join(
                f"{key}: {' and '.join(dict.fromkeys(c.facts.get(key, 'none') for c in alike))}" for key in keys
            )
            notes.append(f"The runs on {label} are not pooled, because they differ in {values}.")


def _distinction(facts: Mapping[str, str], keys: Sequence[str]) -> str:
    text = ", ".join(f"{key.removeprefix('options.')} {facts.get(key, 'none')}" for key in keys)
    return text if len(text) <= 50 else f"{text[:40]}... {digest(text, 4)}"


def _reference(spec: Mapping[str, Any] | None) -> Reference | None:
    if spec is not None and ":" not in spec["task"]:  # a report imports no module of the user's
        with suppress(InputError):
            return find_task(spec["task"], spec["options"]).reference()
    return None
