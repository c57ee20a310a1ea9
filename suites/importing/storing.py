"""Stores another tool's runs as run folders that say where they are from."""

import dataclasses
import itertools
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rlathlon.adapters import FAMILIES, find_task
from rlathlon.common.errors import InputError
from rlathlon.common.inputs.fingerprints import digest_of_data
from rlathlon.suites.files.values import read_text
from rlathlon.suites.importing.found import Found, Hints, Note
from rlathlon.suites.importing.logs import is_log, read_logs
from rlathlon.suites.importing.tables import read_table
from rlathlon.tracking.commands import working_on
from rlathlon.tracking.journal import Record
from rlathlon.tracking.manifest import IMPORTED, Manifest, Member
from rlathlon.tracking.run_folder import Status
from rlathlon.tracking.store import Store

_SCORE_KEY = "imported"
_SAME_BUDGET = 0.9  # seeds that got at least this share of the longest one's steps are averaged with it


def import_into(store: Store, path: Path, hints: Hints, note: Note, *, dry_run: bool) -> list[dict[str, Any]]:
    """They join what was imported under that name before, and replace the same algorithm on the same task."""
    if store.exists():
        store.require_free_name(hints.name, IMPORTED)
    runs = list(_members(_completed(_read(path, hints, note), hints), note))
    if any(found.returns.kind is None for _, found in runs):
        note("note: reports will say that the kind of these returns is not known. `--returns` tells them.")
    if not dry_run:
        with working_on(store.create(), hints.name):
            for member, found in runs:
                _write(store, member, found)
            os.sync()  # one wait for the disk, in place of one for each file
            _save(store, hints.name, [member for member, _ in runs], note)
    return [
        {"id": member.id, "task": member.task, "algorithm": member.algorithm, "seed": member.seed}
        | {"steps": found.returns.end, "score": found.returns.final, "imported": member.imported}
        for member, found in runs
    ]


def _read(path: Path, hints: Hints, note: Note) -> list[Found]:
    try:
        found = list(read_logs(path, hints, note) if path.is_dir() or is_log(path) else read_table(path, hints))
    except OSError as error:
        raise InputError(f"{error.filename or path}: cannot be read ({error.strerror}). Check the path.") from error
    if not found:
        kinds = f"{hints.returns} returns" if hints.returns else "monitor.csv, evaluations.npz or CleanRL's events"
        raise InputError(f"{path}: has no {kinds}. Name a folder of logs, or a CSV file.")
    return found


def _completed(runs: Sequence[Found], hints: Hints) -> list[Found]:
    """Each with a task and an algorithm. What the files tell apart stays apart, whatever it is to be called."""
    for key in ("task", "algorithm"):
        if getattr(hints, key) and len(named := sorted({getattr(run, key) for run in runs} - {None})) > 1:
            raise InputError(f"--{key}: would mix {named[0]} with {named[1]}. Leave it out, or import them in turn.")
    completed = []
    for run in runs:
        if (task := hints.task or run.task) is None:
            raise InputError(f"{run.place}: does not name its task. Give one, such as --task classic/CartPole.")
        if not np.isfinite([*run.returns.scores, run.returns.final]).all() or run.returns.end < 1:
            raise InputError(f"{run.place}: has a return that is not finite, or no step after 0. Move it away.")
        try:
            labels = read_text(task), read_text(hints.algorithm or run.algorithm or hints.name)
        except ValueError as error:
            raise InputError(f"{run.place}: the name of a task or an algorithm {error}") from None
        completed.append(dataclasses.replace(run, task=labels[0], algorithm=labels[1]))
    return completed


@cache
def _our_task(name: str) -> str:
    """The id of our task that stands for the same simulator, or else the name as it is."""
    if ":" not in name and "." not in name:  # those could name a module, which would be imported
        with suppress(InputError):
            if (found := find_task(name).id).partition("/")[0] in FAMILIES:
                return found
    return name


def _members(runs: Sequence[Found], note: Note) -> Iterator[tuple[Member, Found]]:
    groups: dict[tuple[str, str], dict[tuple[Any, ...], list[Found]]] = defaultdict(lambda: defaultdict(list))
    ends = defaultdict(list)
    for run in runs:
        ends[_our_task(str(run.task))].append(run.returns.end)
        groups[_our_task(str(run.task)), str(run.algorithm)][run.task, run.settings, run.returns.kind].append(run)
    budgets = {task: _budgets(own) for task, own in ends.items()}
    for (task, algorithm), kinds in groups.items():
        for number, alike in enumerate(kinds.values(), 1):
            label = f"{algorithm} #{number}" if len(kinds) > 1 else algorithm
            if len(kinds) > 1:
                note(f"note: '{label}' on {task} is {alike[0].place} and its like. The others had other settings.")
            yield from _of_one_algorithm(task, label, _with_seeds(alike, note), budgets[task], note)


def _with_seeds(alike: Sequence[Found], note: Note) -> dict[int, Found]:
    """A seed counts once, by its longest run. Runs that name none are numbered."""
    seeded: dict[int, Found] = {}
    for run in (run for run in alike if run.seed is not None):
        if (first := seeded.setdefault(run.seed or 0, run)) is not run:
            shorter, seeded[run.seed or 0] = sorted([first, run], key=lambda each: each.returns.end)
            note(f"note: {shorter.place} is skipped, because another run has its settings and its seed.")
    free = (seed for seed in itertools.count() if seed not in seeded)
    return dict(sorted((seeded | {next(free): run for run in alike if run.seed is None}).items()))


def _budgets(ends: Iterable[int]) -> dict[int, int]:
    """By the last step of each of a task's runs: the step that all runs of about its length have reached."""
    left, budgets = sorted(set(ends)), dict[int, int]()
    while left:
        alike = [end for end in left if end >= _SAME_BUDGET * left[-1]]
        budgets |= dict.fromkeys(alike, alike[0])
        left = left[: -len(alike)]
    return budgets


def _of_one_algorithm(
    task: str, label: str, runs: dict[int, Found], budgets: dict[int, int], note: Note
) -> Iterator[tuple[Member, Found]]:
    if len(lengths := sorted({budgets[run.returns.end] for run in runs.values()})) > 1:
        listed = ", ".join(f"{steps:,}" for steps in lengths[:5])
        note(f"note: the runs of {label} on {task} end after {listed} steps. Only those of one length are averaged.")
    for seed, run in runs.items():
        returns, budget = run.returns, budgets[run.returns.end]
        setup = digest_of_data([IMPORTED, run.tool, run.task, label, run.settings, returns.kind, budget])
        run_id = digest_of_data([setup, seed, returns.steps.tolist(), returns.scores.tolist(), returns.final])
        kind = f"{returns.kind} returns" if returns.kind else "returns of an unknown kind"
        yield Member(run_id, task, label, seed, budget, setup, _SCORE_KEY, None, kind), run


def _write(store: Store, member: Member, run: Found) -> None:
    returns = run.returns
    protocol: dict[str, Any] = {
        "task": member.task,
        "options": {},
        "imported from": run.tool,
        "its name there": run.task,
    }
    protocol |= {"returns": member.imported, "final score": returns.rule}
    spec: dict[str, Any] = {
        "id": member.id,
        "task": member.task,
        "options": {},
        "algorithm": member.algorithm,
        "params": {},
    }
    spec |= {"defaults": {}, "seed": member.seed, "steps": member.budget, "protocol": protocol, "folder": None}
    points = zip(returns.steps.tolist(), returns.scores.tolist(), strict=True)
    records = (Record("eval", step, 0.0, 0.0, {"eval/score": score}) for step, score in points)
    scored = {"score": returns.final, "episodes": None, "deterministic": None, "metrics": {"score": returns.final}}
    with store.new_run(member.id) as folder:
        folder.spec.write_text(json.dumps(spec, indent=1))
        folder.journal.path.write_text("".join(json.dumps(vars(record)) + "\n" for record in records))
        folder.status_file.write_text(json.dumps(vars(Status("done", returns.end))))
        folder.score(_SCORE_KEY).write_text(json.dumps(scored))


def _save(store: Store, name: str, members: Sequence[Member], note: Note) -> None:
    with store.lock("imports"):
        earlier = store.manifest(name).members if store.has(name) else ()
        cells, ids = {(each.task, each.algorithm) for each in members}, {each.id for each in members}
        for task, algorithm in {(each.task, each.algorithm) for each in earlier if each.id not in ids} & cells:
            note(f"note: these runs replace the earlier ones of {algorithm} on {task}.")
        kept = [each for each in earlier if (each.task, each.algorithm) not in cells]
        store.save_manifest(Manifest(name, (*kept, *members)))
