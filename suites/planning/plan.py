"""From a suite to its runs. Everything is checked here, and nothing is written."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.inputs.imports import searching
from rlathlon.execution.jobs import InWorker
from rlathlon.suites.files.loading import Suite
from rlathlon.suites.planning.findings import Findings
from rlathlon.suites.planning.pairing import Pair, Pairing
from rlathlon.suites.planning.sweeps import run_count
from rlathlon.tracking.manifest import Manifest, Member
from rlathlon.tracking.store import Store
from rlathlon.training.provenance import git_state
from rlathlon.training.spec import FINAL_EPISODES, OTHER_RUN, Evaluation, Patience, RunSpec

EVALUATIONS, PERIODIC_EPISODES = 10, 5
MAX_RUNS = 100_000


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    specs: dict[str, RunSpec]  # by id
    notes: tuple[str, ...]


def make_plan(suite: Suite, worker: InWorker, store: Store | None = None) -> Plan:
    """Raises InputError with every problem found. `store` has the runs that the suite names by their ids."""
    settings, findings = suite.settings, Findings(suite)
    if (runs := run_count(settings)) > MAX_RUNS:
        entries = [
            ((kind, index), each)
            for kind in ("algorithms", "tasks")
            for index, each in enumerate(getattr(settings, kind))
        ]
        place, mend = next(
            (((*path, "sweep"), "Sweep fewer values.") for path, each in entries if each.sweep),
            (("seeds",), "Split the suite."),
        )
        findings.problem(place, f"the plan has {runs:,} runs, and the limit is {MAX_RUNS:,}. {mend}")
        findings.conclude()
    with searching(suite.folder):
        pairs = (pairing := Pairing(suite, worker, store, findings)).pairs()
    _review(pairs, findings)
    if settings.seeds.batch and not findings.problems:
        meetings = {(pair.entry.label, pair.steps, digest(pair.task.scored_options())) for pair in pairs}
        if len(meetings) == len(pairs):
            problem = "in batches need two algorithms on one task, with the same options and budget."
            findings.problem(("seeds",), f"{problem} Add one, or give a count.")
    notes, origin = findings.conclude(), {"folder": str(suite.folder), "git": git_state(suite.folder)}

    specs, members = {}, []
    replayed = {run for pair in pairs for seed in settings.seeds for run in pair.references.replayed(seed)}
    for pair in pairs:
        for spec in _specs(suite, pair, origin):
            if spec.id in replayed:
                spec = dataclasses.replace(spec, checkpointing=dataclasses.replace(spec.checkpointing, keep=True))
            specs[spec.id] = spec
            labels, keys = (pair.entry.label, pair.label), (spec.setup_digest, spec.evaluation.score_key)
            members.append(Member(spec.id, *labels, spec.seed, spec.steps, *keys, pair.combination.source))
    order = {labels: index for index, labels in enumerate(product(pairing.entries.tasks, pairing.entries.algorithms))}
    members.sort(key=lambda member: order[member.task, member.algorithm])
    sources = (source for pair in pairs for source in pair.references.sources.values())
    needs = sorted({each.key.removeprefix(OTHER_RUN) for each in sources if each.key.startswith(OTHER_RUN)})
    return Plan(
        Manifest(settings.name, tuple(members), design=pairing.entries.design, needs=tuple(needs)), specs, notes
    )


def _specs(suite: Suite, pair: Pair, origin: dict[str, Any]) -> Iterator[RunSpec]:
    settings, given, identity = suite.settings, suite.settings.evaluation, pair.identity
    evaluation = Evaluation(
        every=given.every or -(-pair.steps // EVALUATIONS),
        episodes=given.episodes or PERIODIC_EPISODES,
        final_episodes=given.final_episodes or given.episodes or FINAL_EPISODES,
        deterministic=pair.task.deterministic if given.deterministic is None else given.deterministic,
        grid=pair.entry.grid,
    )
    wish = settings.checkpoint
    checkpointing = dataclasses.replace(wish.every, keep=bool(wish.keep), models_every=wish.models_every)
    for seed in settings.seeds:
        yield RunSpec(
            pair.task,
            pair.setup,
            identity.setup_digest,
            seed,
            pair.steps,
            evaluation,
            checkpointing,
            Patience(settings.timeout, settings.retries),
            pair.cores,
            needs=pair.references.needs(seed),
            sources=pair.references.places(seed),
            origin=origin,
            inputs=identity.inputs,
            modules=identity.modules,
            lineage=identity.lineage,
            variables=suite.variables,
        )


def _review(pairs: list[Pair], findings: Findings) -> None:
    """Adds what the user should hear of each pair, and of those that turn out to be the same."""
    first_alike: dict[str, Pair] = {}
    for pair in pairs:
        who, first = _name(pair), first_alike.setdefault(pair.identity.setup_digest, pair)
        findings.notes += _notes(who, pair)
        if first is not pair:
            findings.notes.append(f"{who} has the same settings as {_name(first)}, so they share their runs.")
        if first.entry.grid != pair.entry.grid:  # a command scores a run once
            mend = "Keep one entry, with a list of grids."
            findings.problem(("tasks",), f"{pair.entry.label} has the same runs as an entry with another grid. {mend}")
    if gaining := dict.fromkeys(pair.label for pair in pairs if pair.setup.model.bfloat16_would_help):
        labels = ", ".join([*gaining][:5]) + (" and others" if len(gaining) > 5 else "")
        findings.notes.append(f"On this processor, `precision: bfloat16` in `params` would speed up {labels}.")


def _name(pair: Pair) -> str:
    return f"{pair.label} on {pair.entry.label}"


def _notes(who: str, pair: Pair) -> Iterator[str]:
    setup, steps, own_steps = pair.setup, pair.steps, pair.combination.steps
    yield from (f"{who}: {note}" for note in (*pair.combination.notes, *setup.notes))
    if own_steps is not None:
        yield f"{who}: {'the budget is' if steps == own_steps else '`steps` replaces'} its n_timesteps, {own_steps:,}."
    if setup.model.learning_starts >= steps:
        yield f"{who} will NOT LEARN: learning_starts is {setup.model.learning_starts:,}, and the budget {steps:,}."
    if setup.easier_steps >= steps:
        yield f"{who} will NEVER TRAIN ON ITS TASK: its phases take {setup.easier_steps:,} steps of {steps:,}."
    if setup.model.rollout and setup.model.passes(steps):
        last = f"{steps % setup.model.rollout:,} of {setup.model.rollout:,} steps"
        yield f"{who}: to keep within the budget, its last rollout is cut to {last}."
