"""Sorts the runs of suites into what may be pooled: an algorithm's seeds under one protocol and one budget."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rlathlon.adapters import find_task
from rlathlon.adapters.task import UNBOUNDED, ScoreRange, Task
from rlathlon.common.errors import InputError
from rlathlon.common.files import read_json
from rlathlon.common.inputs.fingerprints import digest, without_addresses
from rlathlon.common.inputs.footprint import Digests
from rlathlon.common.masking import masked
from rlathlon.reports.conditions import Condition, Run
from rlathlon.tracking.mlflow.values import flatten
from rlathlon.tracking.store import RunRow, Store
from rlathlon.training.spec import TOLERATED_OVERSHOOT, WRAPPER_KEYS

_LEARNERS_LIBRARIES = ("rlathlon", "stable-baselines3", "sb3-contrib", "torch")
_FAILURES = ("info/simulator_failures", "info/integrator_failures")


def gather(store: Store, rows: Iterable[RunRow]) -> tuple[list[Condition], list[str]]:
    """The conditions in the suites' order, and what a reader should know of how they were formed."""
    runs, notes = [_read(store, row) for row in rows], list[str]()
    own = _conditions(store, [run for run in runs if not run.row.imported], notes)
    _name_apart(own, notes)
    apart = [
        each
        for each in _conditions(store, [run for run in runs if run.row.imported], notes)
        if not _hosted(each, own, notes)
    ]
    _name_apart(apart, notes)
    for condition in (each for each in apart if any(each.name == other.name for other in own)):
        condition.name += " (imported)"
    return own + apart, list(dict.fromkeys(notes))


def _hosted(imported: Condition, conditions: Sequence[Condition], notes: list[str]) -> bool:
    """Whether it has joined one of ours, as a guest."""
    label, budget = imported.label.lower(), next(iter(imported.runs.values()))[0].row.budget
    hosts = [each for each in conditions if each.label.lower() == label]
    hosts = hosts or [each for each in conditions if each.facts["task"].lower() == label and each.has_default_options]
    for host in hosts:
        is_alike = abs(budget / next(iter(host.runs.values()))[0].row.budget - 1) <= 0.05
        taken, names = {name for guest in host.guests for name in guest.runs}, {}
        for old in imported.runs:
            new = old if is_alike else f"{old.removesuffix(')')}, {budget:,} steps)"
            names[old] = f"{new} [{len(host.guests) + 1}]" if new in taken else new
        runs = {names[name]: own for name, own in imported.runs.items()}
        origins = {names[name]: own for name, own in imported.origins.items()}
        host.guests.append(replace(imported, name=host.name, runs=runs, origins=origins))
    if conditions:
        notes.append(
            "Imported results follow their own tool's protocol, so they are shown beside the others but are in no "
            "verdict and no aggregate."
        )
    return bool(hosts)


def _conditions(store: Store, runs: Sequence[Run], notes: list[str]) -> list[Condition]:
    facts = _facts_of_all(runs)
    grouped: dict[str, list[int]] = defaultdict(list)
    for index, known in enumerate(facts):
        grouped[json.dumps([runs[index].row.task, known], sort_keys=True)].append(index)
    names = _algorithm_names(
        [[runs[index].row for index in group] for group in grouped.values()], _labels(store, runs), notes
    )
    conditions = []
    looks = math.prod(len(store.design(suite).looks) or 1 for suite in {run.row.suite for run in runs})
    if looks > 1:
        notes.append(
            "Seeds were added in batches until the comparisons were decided. Every interval and p-value allows for "
            "all the points at which that could have stopped. A mean at which it stopped early tends to "
            "overstate the lead, so go by the intervals."
        )
    for group in grouped.values():
        label, spec = runs[group[0]].row.task, next((runs[i].spec for i in group if runs[i].spec), None)
        task = _known_task(spec)
        declared = (ScoreRange(*ends) for i in group if (ends := (runs[i].scored or {}).get("score_range")))
        possible = next(declared, task.score_range() if task else UNBOUNDED)
        condition = Condition(label, label, facts[group[0]], task.reference() if task else None, possible, {}, looks)
        conditions.append(condition)
        # Suites share runs, and a run counts once.
        unique: dict[tuple[str, str, int], Run] = {}
        for run in (runs[index] for index in group):
            key = names[_source(run.row)], run.row.setup, run.row.seed
            condition.origins.setdefault(key[0], {})[run.row.suite] = run.row.algorithm
            unique[key] = max(run, unique.get(key, run), key=_completeness)
        for (name, _, _), run in unique.items():
            condition.runs.setdefault(name, []).append(run)
        notes += _algorithm_notes(condition) + _version_notes(condition)
    return conditions


def _labels(store: Store, runs: Sequence[Run]) -> dict[tuple[str, str], str]:
    """By suite and label: what to call each. Beside another suite, a study's `tuned` would not say what was tuned."""
    suites = {run.row.suite for run in runs}
    of_studies = {name for name in suites if len(suites) > 1 and store.manifest(name).kind in ("study", "final test")}
    labels = {(run.row.suite, run.row.algorithm): run.row.algorithm for run in runs}
    for row, spec in ((run.row, run.spec) for run in runs if run.spec):
        if row.imported:
            labels[row.suite, row.algorithm] = f"{row.algorithm} (imported {row.imported})"
        elif row.suite in of_studies and not row.algorithm.endswith((" tuned", " untuned")):
            labels[row.suite, row.algorithm] = f"{spec['algorithm'].rpartition(':')[2]} {row.algorithm}"
    return labels


def _completeness(run: Run) -> tuple[bool, bool]:
    return run.scored is not None, "grid" in (run.scored or {})


def _read(store: Store, row: RunRow) -> Run:
    folder = store.run(row.id)
    spec, scored = read_json(folder.spec), read_json(folder.score(row.score_key))
    return Run(row, folder, spec, scored, folder.written_status())


def _own_facts(run: Run, options: Mapping[str, Any]) -> dict[str, str]:
    """What only the learner sees belongs to the algorithm, and does not set runs apart."""
    assert run.spec is not None
    protocol = {key: value for key, value in run.spec["protocol"].items() if key not in WRAPPER_KEYS}
    private = protocol.pop("training_only_options", ())
    protocol["options"] = {key: value for key, value in options.items() if key not in private}
    return {key: without_addresses(value) for key, value in flatten(masked(protocol)).items()}


def _with_files_that_differ(runs: Sequence[Run], facts: list[dict[str, str] | None]) -> list[dict[str, str] | None]:
    """A file that all of a task's runs have read is the task's, and runs that found it otherwise are set apart."""
    by_label: dict[str, list[Digests]] = defaultdict(list)
    for run in runs:
        if run.files_read:
            by_label[run.row.task].append(run.files_read)
    differing = {}
    for label, (first, *rest) in by_label.items():
        shared = [key for key in first if all(key in read for read in rest)]
        differing[label] = [key for key in shared if any(read[key] != first[key] for read in rest)]

    def files(run: Run) -> dict[str, str]:
        keys = differing[run.row.task] if run.files_read else []
        return {f"file {key.rpartition(':')[2].rpartition('/')[2]}": str(run.files_read[key])[:6] for key in keys}

    return [own and own | files(run) for run, own in zip(runs, facts, strict=True)]


def _facts_of_all(runs: Sequence[Run]) -> list[dict[str, str]]:
    """A run that has not started goes with the same setup's others, or else with those on a task of that label."""

    def likes(row: RunRow) -> tuple[tuple[str, ...], ...]:
        return (row.setup,), (row.suite, row.task), (row.task,)

    # One setup has one set of options, though their paths differ once the project has been moved.
    options = {run.row.setup: run.spec["protocol"]["options"] for run in runs if run.spec}
    own = _with_files_that_differ(runs, [_own_facts(run, options[run.row.setup]) if run.spec else None for run in runs])
    known = {key: facts for run, facts in zip(runs, own, strict=True) if facts for key in likes(run.row)}
    scored = {run.row.score_key: run.scored for run in runs if run.scored}
    acting = {True: "deterministic", False: "sampled"}
    scoring = {
        key: f"{each['episodes']} episodes, {acting[each['deterministic']]}" if each["episodes"] else "as imported"
        for key, each in scored.items()
    }
    return [
        (facts or next((known[key] for key in likes(run.row) if key in known), {"task": run.row.task}))
        | {"budget": f"{run.row.budget:,}", "scoring": scoring.get(run.row.score_key, f"key {run.row.score_key}")}
        for run, facts in zip(runs, own, strict=True)
    ]


def _source(row: RunRow) -> tuple[str, str, str]:
    return row.suite, row.algorithm, row.setup


def _algorithm_names(
    groups: Sequence[Sequence[RunRow]], labels: Mapping[tuple[str, str], str], notes: list[str]
) -> dict[tuple[str, str, str], str]:
    """A label that stands for two sets of settings under one condition is told apart by suite, or else by digest."""
    across, within = set(), set()
    for rows in groups:
        setups: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for row in rows:
            setups[labels[row.suite, row.algorithm],].add(row.setup)
            setups[labels[row.suite, row.algorithm], row.suite].add(row.setup)
        across |= {key[0] for key, found in setups.items() if len(found) > 1}
        within |= {key for key, found in setups.items() if len(found) > 1 and len(key) > 1}
    notes += [
        f"'{label}' stands for different settings in these runs, which are not pooled." for label in sorted(across)
    ]

    def name(row: RunRow) -> str:
        label = labels[row.suite, row.algorithm]
        parts = [row.suite, row.setup[:6]] if (label, row.suite) in within else [row.suite]
        return f"{label} ({', '.join(parts)})" if label in across else label

    return {_source(row): name(row) for rows in groups for row in rows}


def _algorithm_notes(condition: Condition) -> list[str]:
    notes = []
    if len({key for runs in condition.runs.values() for run in runs for key in run.status.curve_keys}) > 1:
        notes.append(
            f"The curves on {condition.label} were drawn under different evaluation settings, as when a run goes on "
            "from a shorter one. That affects the AUC and the steps to threshold, but not the final scores."
        )
    for name, runs in condition.runs.items():
        protocols = [run.spec["protocol"] for run in runs[:1] if run.spec]
        if wrappers := [protocol[key] for protocol in protocols for key in WRAPPER_KEYS if key in protocol]:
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
        if (
            not condition.is_imported
            and (longest := max(run.row.steps / run.row.budget for run in runs)) > 1 + TOLERATED_OVERSHOOT
        ):
            notes.append(f"{name} finished its last rollout {longest - 1:.0%} past the budget on {condition.label}.")
    return notes


def _version_notes(condition: Condition) -> list[str]:
    """A simulator's version is part of the protocol, and sets runs apart. A learner's library only gets this note."""
    versions = [each for runs in condition.runs.values() for run in runs for each in run.versions]
    found = {name: sorted({each[name] for each in versions if name in each}) for name in _LEARNERS_LIBRARIES}
    mixed = "; ".join(f"{name} {' and '.join(numbers)}" for name, numbers in found.items() if numbers[1:])
    note = f"The runs on {condition.label} are pooled, but were trained with different libraries: {mixed}."
    return [note] if mixed else []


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
    names = {key: key.removeprefix("options.").removeprefix("versions.") for key in keys}
    text = ", ".join(f"{name} {facts.get(key, 'none')}" for key, name in names.items())
    return text if len(text) <= 50 else f"{text[:40]}... {digest(text, 4)}"


def _known_task(spec: Mapping[str, Any] | None) -> Task | None:
    if spec is not None and ":" not in spec["task"]:  # a report imports no module of the user's
        with suppress(InputError):
            return find_task(spec["task"], spec["options"])
    return None
